// Writes replies' JSON straight to text: a tree of JSON values would take many times the memory of
// a large reply, and most of the time of a streamed token.
#pragma once

#include <fmt/format.h>

#include <iterator>
#include <span>
#include <string>

#include "tokendraw/tokenizer.h"

namespace tokendraw::server {

template <typename... Args>
void append(std::string& out, fmt::format_string<Args...> format, Args&&... args) {
  fmt::format_to(std::back_inserter(out), format, std::forward<Args>(args)...);
}

// A JSON string, with its quotes.
std::string json_string(std::string_view text);

// A further member of an object, with a list for each row; nothing if there are no logits.
void append_logits(std::string& out, const char* name, std::span<const float> logits,
                   std::size_t vocab_size);

// A token as a JSON string. One that is not whole characters is spelled "bytes:\xe2\x82".
std::string token_string(const Tokenizer& tokenizer, TokenId token);

// JSON has no infinity, so OpenAI sends -9999 for a token that cannot come.
inline double floor_logprob(double logprob) { return logprob > -9999 ? logprob : -9999; }
inline float floor_logprob(float logprob) { return logprob > -9999 ? logprob : -9999; }

// Appends `open`, each item as `write` appends it with commas between, and `close`.
template <typename Items, typename Write>
void append_list(std::string& out, const Items& items, Write write, char open = '[',
                 char close = ']') {
  out += open;
  const char* separator = "";
  for (const auto& item : items) {
    out += separator;
    write(item);
    separator = ",";
  }
  out += close;
}

// One server-sent event.
inline void append_event(std::string& out, std::string_view data) {
  append(out, "data: {}\n\n", data);
}

template <typename Integers>
void append_integers(std::string& out, const Integers& integers) {
  append_list(out, integers, [&](auto integer) { append(out, "{}", integer); });
}

}  // namespace tokendraw::server
