// The worker's job: compiles a guide of any kind (JSON Schema, regex, choice, EBNF or structural
// tag) to a Grammar.
#pragma once

#include "guide/grammar/rules.h"
#include "guide/token_texts.h"
#include "tokendraw/params.h"

namespace tokendraw::guide {

// Throws GuideError, or one of xgrammar's exceptions, if the guide cannot be enforced. What it
// leaves out of the schemas of tools that are not strict, it adds to `warnings`.
Grammar to_grammar(const GuidedDecoding& guide, const TokenTexts& tokens,
                   std::vector<std::string>* warnings = nullptr);

}  // namespace tokendraw::guide
