#pragma once

#include <xgrammar/compiler.h>

#include "tokendraw/params.h"

namespace tokendraw::guide {

// A grammar whose every text satisfies `guide`. Throws GuideError, or one of xgrammar's errors.
//
// Schemas and patterns reach xgrammar as EBNF. Its own converters skip keywords and anchors that
// they cannot enforce, and let some strings break the JSON around them.
xgrammar::CompiledGrammar to_grammar(const GuidedDecoding& guide,
                                     xgrammar::GrammarCompiler& compiler);

}  // namespace tokendraw::guide
