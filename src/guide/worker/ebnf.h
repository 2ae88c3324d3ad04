// Turns a grammar that xgrammar has parsed, from EBNF or a structural tag, into our rules.
#pragma once

#include <xgrammar/grammar.h>

#include <map>

#include "guide/grammar/rules.h"
#include "guide/token_texts.h"

namespace tokendraw::guide {

// Rules that stand where xgrammar's grammar has exactly these strings.
using Placeholders = std::map<std::string, Rule>;

// Adds the grammar to `rules`, and returns its root. Throws GuideError.
Rule add_parsed(GrammarRules& rules, const xgrammar::Grammar& parsed, const TokenTexts& tokens,
                const Placeholders& placeholders = {});

}  // namespace tokendraw::guide
