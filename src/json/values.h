// Strict conversions of JSON values, with errors that name the field.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "json/parse.h"
#include "tokendraw/types.h"

namespace tokendraw {

// Pairs of the engine's name for a field and the client's, so that errors can use the client's. The
// first pair for a field counts. The names must be static.
using FieldAliases = std::vector<std::pair<std::string_view, std::string_view>>;

// The value as a T, or InvalidRequest(field). Nothing is reinterpreted: 1 is not true, and "1" is
// not an integer, though 1.0 is. T is bool, double, float, std::int64_t, TokenId or std::string; or
// std::uint64_t, which takes a negative number as its two's complement.
template <typename T>
T json_as(const Json& value, std::string_view field);

// T is one of those, or std::vector<TokenId>.
template <typename T>
std::vector<T> json_as_list(const Json& value, std::string_view field);

void require_object(const Json& value, std::string_view field);

// Null if it is missing.
const Json& member(const Json& object, std::string_view key);

bool flag(const Json& object, std::string_view key, bool when_unset);

// A few words on a value, for an error message.
std::string describe_json(const Json& value);

// Throws InvalidRequest(field): "must be EXPECTED, got ...".
[[noreturn]] void refuse_value(const Json& value, std::string_view field,
                               std::string_view expected);

// Throws InvalidRequest(name), with the nearest of the parameters' names and `other_names`.
[[noreturn]] void refuse_unknown(std::string_view name,
                                 std::span<const std::string_view> other_names = {});

// The double that prints as the float does: 0.1, not 0.10000000149.
double shortest_double(float value);

}  // namespace tokendraw
