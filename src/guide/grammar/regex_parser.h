#pragma once

#include <string_view>
#include <vector>

#include "guide/grammar/languages.h"

namespace tokendraw::guide {

struct RegexNode {
  enum class Kind { chars, sequence, choice, repeat, begin, end, ahead, not_ahead };

  Kind kind;
  std::vector<RegexNode> parts;
  CharSet narrow;  // What every dialect matches here.
  CharSet wide;    // What some dialect may match.
  std::int64_t min = 0;
  std::int64_t max = 0;
};

// Throws GuideError.
RegexNode parse_regex(std::string_view pattern);

}  // namespace tokendraw::guide
