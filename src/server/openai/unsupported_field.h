#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "json/parse.h"
#include "tokendraw/error.h"

namespace tokendraw::server::openai {

// A protocol's field for what we lack. Null passes, and so do the values that ask for nothing.
struct UnsupportedField {
  std::string_view name;
  std::string_view neutral_values = "[]";
  std::string_view problem = "is not supported";
};

inline void require_neutral(const UnsupportedField& field, const Json& value) {
  const Json neutral = parse_json(field.neutral_values);
  if (value.is_null() || std::find(neutral.begin(), neutral.end(), value) != neutral.end()) return;
  std::string problem(field.problem);
  if (!neutral.empty()) problem += " (leave it out, or send " + dump_json(neutral.front()) + ")";
  throw InvalidRequest(std::string(field.name), problem);
}

}  // namespace tokendraw::server::openai
