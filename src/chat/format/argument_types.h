// The types that a tool's tagged arguments are read as. Tags leave a string unquoted, so `7` is a
// number only where the schema may want one. The guide is told these types, and allows only text
// that reads back as the value that it meant, so a loose guess here costs no validity.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "json/parse.h"

namespace tokendraw::chat {

// JSON Schema's types, as bits. A number may be whole, so kNumberValue comes with kIntegerValue.
using ValueTypes = unsigned;
inline constexpr ValueTypes kNullValue = 1, kBooleanValue = 2, kIntegerValue = 4, kNumberValue = 8,
                            kStringValue = 16, kArrayValue = 32, kObjectValue = 64, kAnyValue = 127;

struct ArgumentTypes {
  std::map<std::string, ValueTypes, std::less<>> named;
  ValueTypes others = kAnyValue;

  ValueTypes of(std::string_view key) const {
    const auto found = named.find(key);
    return found == named.end() ? others : found->second;
  }
};

// Takes any JSON: the schema's faults are found when its guide is compiled.
ArgumentTypes argument_types(const Json& schema);

// A list for the keyword `type`.
Json type_names(ValueTypes types);

}  // namespace tokendraw::chat
