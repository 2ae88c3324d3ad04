// JSON Schema's string formats, such as `date` and `duration`, as regular expressions.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tokendraw::guide {

// A pattern whose every match has this `format`, or nothing for a name that JSON Schema does not
// define, which is an annotation. Throws GuideError for a format that no pattern can stand for.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace tokendraw::guide
