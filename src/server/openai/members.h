#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "json/values.h"
#include "tokendraw/error.h"
#include "tokendraw/param_table.h"

namespace tokendraw::server::openai {

// Refuses anything but an object whose other keys are all null.
inline void allow_keys(const Json& object, const std::string& path,
                       const std::vector<std::string_view>& keys) {
  require_object(object, path);
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::find(keys, key) != keys.end()) continue;
    throw InvalidRequest(path, describe_json(key) + " is not a known key here; the nearest is " +
                                   std::string(nearest_name(key, keys)));
  }
}

}  // namespace tokendraw::server::openai
