#include "json/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "json/fields.h"
#include "params/suggestion.h"

namespace tokendraw {
namespace {

constexpr std::size_t kMaxQuotedBytes = 64;

// The start of the user's text in quotes, with control characters escaped.
std::string quote(std::string_view text) {
  return dump_json(std::string(text.substr(0, kMaxQuotedBytes)) +
                   (text.size() > kMaxQuotedBytes ? "..." : ""));
}

}  // namespace

template <typename T>
T json_as(const Json& value, std::string_view field) {
  const auto take_if = [&](bool fits, std::string_view expected) {
    if (!fits) refuse_value(value, field, expected);
    return value.get<T>();
  };
  if constexpr (std::is_same_v<T, bool>) {
    return take_if(value.is_boolean(), "true or false");
  } else if constexpr (std::is_same_v<T, std::string>) {
    return take_if(value.is_string(), "a string");
  } else if constexpr (std::is_same_v<T, double>) {
    return take_if(value.is_number(), "a number");
  } else if constexpr (std::is_same_v<T, float>) {
    return take_if(std::abs(json_as<double>(value, field)) <= std::numeric_limits<float>::max(),
                   "within the range of float32");
  } else if constexpr (std::is_same_v<T, TokenId>) {
    return take_if(holds_integer<T>(value), "a token id");
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return take_if(holds_integer<T>(value), "an integer");
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    if (holds_integer<std::int64_t>(value)) return static_cast<T>(value.get<std::int64_t>());
    return take_if(value.is_number_unsigned(), "a 64-bit integer");
  } else {
    return json_as_list<typename T::value_type>(value, field);
  }
}

template <typename T>
std::vector<T> json_as_list(const Json& value, std::string_view field) {
  if (!value.is_array()) refuse_value(value, field, "a list");
  std::vector<T> list;
  list.reserve(value.size());
  try {
    for (const Json& item : value) list.push_back(json_as<T>(item, field));
  } catch (const InvalidRequest& error) {
    throw InvalidRequest(error.field(),
                         "item " + std::to_string(list.size()) + " " + error.problem());
  }
  return list;
}

template bool json_as(const Json&, std::string_view);
template double json_as(const Json&, std::string_view);
template float json_as(const Json&, std::string_view);
template TokenId json_as(const Json&, std::string_view);
template std::int64_t json_as(const Json&, std::string_view);
template std::uint64_t json_as(const Json&, std::string_view);
template std::string json_as(const Json&, std::string_view);
template std::vector<double> json_as_list(const Json&, std::string_view);
template std::vector<float> json_as_list(const Json&, std::string_view);
template std::vector<TokenId> json_as_list(const Json&, std::string_view);
template std::vector<std::int64_t> json_as_list(const Json&, std::string_view);
template std::vector<std::string> json_as_list(const Json&, std::string_view);
template std::vector<std::vector<TokenId>> json_as_list(const Json&, std::string_view);

void require_object(const Json& value, std::string_view field) {
  if (!value.is_object()) refuse_value(value, field, "an object");
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

bool flag(const Json& object, std::string_view key, bool when_unset) {
  return optional_member<bool>(object, key).value_or(when_unset);
}

std::string describe_json(const Json& value) {
  if (value.is_array()) return value.empty() ? "an empty list" : "a list";
  if (value.is_object()) return "an object";
  return value.is_string() ? quote(value.get_ref<const std::string&>()) : dump_json(value);
}

void refuse_value(const Json& value, std::string_view field, std::string_view expected) {
  throw InvalidRequest(std::string(field),
                       "must be " + std::string(expected) + ", got " + describe_json(value));
}

void refuse_unknown(std::string_view name, std::span<const std::string_view> other_names) {
  std::vector<std::string_view> known(other_names.begin(), other_names.end());
  for (const Parameter& parameter : parameters()) known.push_back(parameter.name);
  const std::string in_quotes = quote(name);
  throw InvalidRequest(in_quotes.substr(1, in_quotes.size() - 2),
                       "is not a known field" + did_you_mean(name, known));
}

double shortest_double(float value) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), value).ptr;
  double shortest = value;
  std::from_chars(digits.data(), end, shortest);
  return shortest;
}

}  // namespace tokendraw
