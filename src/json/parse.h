// JSON text in and out, strict and bounded, since the text is a client's.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace tokendraw {

// Keeps the order of keys, which guided decoding follows. Finding a key takes linear time, so walk
// an object of the user's rather than look up each of its keys.
using Json = nlohmann::ordered_json;

inline constexpr std::size_t kMaxJsonDepth = 128;

// Throws InvalidRequest(field) unless `text` is one JSON value in UTF-8, with no key twice in an
// object and no more than kMaxJsonDepth levels. The time is about linear in the length.
Json parse_json(std::string_view text, std::string_view field = "body");

// Always strict JSON: NaN and infinity become null, and bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace tokendraw
