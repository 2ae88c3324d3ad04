// Python's operations on str, for valid UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/utf8.h"

namespace tokendraw::jinja {

// In characters. Like the rest, it charges its work to the template's budget.
std::size_t text_length(std::string_view text);

bool is_space(char32_t code);
bool is_printable(char32_t code);

enum class Side { left, right, both };

// Strips the given characters, or whitespace if there is no list.
std::string_view strip(std::string_view text, Side side, const std::string* characters = nullptr);

// A byte offset or npos, in linear time whatever the needle.
std::size_t find(std::string_view text, std::string_view needle);

// A negative count replaces every match.
std::string replace(std::string_view text, std::string_view from, std::string_view to,
                    std::int64_t count = -1);

std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string capitalize(std::string_view text);

}  // namespace tokendraw::jinja
