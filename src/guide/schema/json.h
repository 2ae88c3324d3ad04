// The JSON values that schemas and structural tags are read into: parsing, look-up and equality.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace tokendraw::guide {

// Properties are generated in the order in which the schema lists them.
using Json = nlohmann::ordered_json;

// Throws GuideError. Whole numbers become integers, however they were written.
Json parse_json(std::string_view text);

// Null unless `object` is an object that has `key`. It looks at each key in turn.
const Json* member(const Json& object, std::string_view key);

// As JSON Schema compares, whatever the order of keys.
bool same_value(const Json& left, const Json& right);

}  // namespace tokendraw::guide
