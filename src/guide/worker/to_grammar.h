#pragma once

#include "guide/grammar/rules.h"
#include "guide/token_texts.h"
#include "tokendraw/params.h"

namespace tokendraw::guide {

// Throws GuideError, or one of xgrammar's exceptions, if the guide cannot be enforced.
Grammar to_grammar(const GuidedDecoding& guide, const TokenTexts& tokens);

}  // namespace tokendraw::guide
