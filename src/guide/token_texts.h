// A model's tokens as guides see them.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::guide {

struct TokenTexts {
  std::vector<std::string> pieces;  // Empty for a token that no guide may allow, such as EOS.
  std::vector<TokenId> special;     // In order. A guide allows one only if it names it.
};

}  // namespace tokendraw::guide
