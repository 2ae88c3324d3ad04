// Compiles a regular expression to a Language, for regex guides and JSON Schema's patterns.
#pragma once

#include <string_view>

#include "guide/grammar/languages.h"

namespace tokendraw::guide {

enum class Extent {
  whole,     // The pattern matches all of the text.
  anywhere,  // It matches some part, as JSON Schema's `pattern` does.
};

// ECMAScript, Python and Rust disagree on `.`, `$`, \d, \s and \w. To satisfy every validator, text
// that must match a pattern takes the narrow view, and text that must not match the wide one.
enum class Interpretation {
  narrow,  // The texts that all of them match.
  wide,    // The texts that any of them may match.
};

// Throws GuideError, which names what it cannot read or enforce.
Language compile_regex(Languages& languages, std::string_view pattern, Extent extent,
                       Interpretation interpretation);

}  // namespace tokendraw::guide
