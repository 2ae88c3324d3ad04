// Parses a regular expression into a tree, which keeps both what every dialect matches and what
// some dialect may.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "guide/grammar/regex.h"

namespace tokendraw::guide {

// Stands for what lies before the start of the text and after its end. No text holds a surrogate.
inline constexpr char32_t kEdge = 0xD800;

struct RegexNode {
  enum class Kind {
    chars,
    sequence,
    choice,
    repeat,
    // The rest are assertions. These two test one neighbouring character, which may be kEdge: that
    // makes ^, $, \b and the lookarounds of one character.
    previous,
    next,
    // These test all the text that follows.
    ahead,
    not_ahead,
  };

  Kind kind;
  std::vector<RegexNode> parts;
  CharSet narrow;  // What every dialect matches here.
  CharSet wide;    // What some dialect may match.
  std::int64_t min = 0;
  std::int64_t max = 0;

  const CharSet& set(Interpretation view) const {
    return view == Interpretation::narrow ? narrow : wide;
  }

  // Whether it or any node in it is of this kind or a later one.
  bool has(Kind first) const {
    return kind >= first ||
           std::ranges::any_of(parts, [&](const RegexNode& part) { return part.has(first); });
  }
  bool has_assertion() const { return has(Kind::previous); }
  bool has_lookahead() const { return has(Kind::ahead); }
};

// Throws GuideError.
RegexNode parse_regex(std::string_view pattern);

}  // namespace tokendraw::guide
