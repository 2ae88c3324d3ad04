// The one reader of a request's fields. A protocol describes its own words as a Dialect:
//
//   const Dialect kDialect{.own = {"stream"},
//                          .aliases = {{"max_new_tokens", "max_tokens"}},
//                          .unsupported = {{{"watermark"}, "[false]"}}};
//   SamplingParams params = read_params(body, "body", kDialect, aliases);
//
// Every field is applied, ignored on purpose, or refused by name with an InvalidRequest.
#pragma once

#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "json/values.h"
#include "params/aliases.h"
#include "tokendraw/error.h"
#include "tokendraw/param_table.h"

namespace tokendraw {

// A value that clients send for "off", and that the parameter itself would refuse.
struct Placeholder {
  std::string_view name;
  Json sent;   // With a float, any equal number matches. Otherwise the types must match too.
  Json means;  // Null leaves the parameter unset.
};

// The fields of a feature that tokendraw lacks.
struct UnsupportedFields {
  std::vector<std::string_view> names;
  std::string_view neutral_values = "[]";  // A JSON list of the values that ask for nothing.
  std::string_view problem = "is not supported";

  // Refuses any value but null and the neutral ones.
  void check(std::string_view name, const Json& value) const;
};

struct Dialect {
  std::vector<std::string_view> own;      // Fields that the protocol looks up for itself.
  std::vector<std::string_view> ignored;  // They have no effect. A last * matches any ending.
  std::vector<Alias> aliases;
  std::vector<Placeholder> placeholders;
  std::vector<UnsupportedFields> unsupported;

  bool ignores(std::string_view name) const;
  const UnsupportedFields* find_unsupported(std::string_view name) const;  // Or null.
};

// Offers `take` each field that is neither null, the dialect's own nor ignored. If it returns
// false, the field is unsupported or unknown. `path` names the object in an error.
void read_fields(const Json& object, std::string_view path, const Dialect& dialect,
                 const std::function<bool(const std::string& name, const Json& value)>& take);

// The parameters among those fields; ranges are left to validate(). Adds to `aliases` the name
// under which each one came.
SamplingParams read_params(const Json& object, std::string_view path, const Dialect& dialect,
                           FieldAliases& aliases);

// Refuses anything but an object whose other keys are all null or empty lists.
void allow_keys(const Json& object, const std::string& path,
                const std::vector<std::string_view>& keys);

// Refuses anything but an object.
inline const Json::object_t& members_of(const Json& object, std::string_view path) {
  require_object(object, path);
  return object.get_ref<const Json::object_t&>();
}

// Whether it is a whole number that T can hold. 40.0 is one, as in JSON Schema, but not a float so
// large that it may have been rounded.
template <typename T>
bool holds_integer(const Json& value) {
  if (value.is_number_float()) {
    const double number = value.get<double>();
    return std::abs(number) < 0x1p53 && number == std::trunc(number) &&
           std::in_range<T>(static_cast<std::int64_t>(number));
  }
  return value.is_number_unsigned()
             ? std::in_range<T>(value.get<std::uint64_t>())
             : value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>());
}

// Nothing if the member is missing or null.
template <typename T>
std::optional<T> optional_member(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_null() ? std::nullopt : std::optional(json_as<T>(value, key));
}

// A member of the object at `path`, which must be a string.
inline std::string text_member(const Json& object, const std::string& path,
                               const std::string& key) {
  return json_as<std::string>(member(object, key), path + "." + key);
}

// The same, but it may be missing or null.
inline std::string text_or_empty(const Json& object, const std::string& path,
                                 const std::string& key) {
  return member(object, key).is_null() ? "" : text_member(object, path, key);
}

// Calls `visit` with each object of a list, and its path. Null is an empty list.
template <typename Visit>
void for_each_object(const Json& list, const std::string& path, Visit visit) {
  if (!list.is_null() && !list.is_array()) refuse_value(list, path, "a list");
  for (std::size_t i = 0; i < list.size(); ++i) {
    const std::string item_path = path + "[" + std::to_string(i) + "]";
    require_object(list[i], item_path);
    visit(list[i], item_path);
  }
}

// What `read` makes of each of them.
template <typename Read>
auto list_of(const Json& list, const std::string& path, Read read) {
  std::vector<decltype(read(list, path))> items;
  for_each_object(list, path, [&](const Json& item, const std::string& item_path) {
    items.push_back(read(item, item_path));
  });
  return items;
}

}  // namespace tokendraw
