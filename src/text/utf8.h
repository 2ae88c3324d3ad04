// UTF-8 for every layer: checking and repairing bytes, and stepping through valid text.
// A "character" is one code point, as in Python. All is inline, since the tokenizer calls it for
// every character, and so that using it links nothing.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace tokendraw {

// A place in UTF-8 text: between characters, or what the next byte of one must be. Four lead bytes
// narrow the range of the second, which rules out overlong forms (E0, F0), surrogates (ED) and
// values past U+10FFFF (F4).
enum class Utf8State : std::uint8_t {
  between,
  one_left,
  two_left,
  three_left,
  after_e0,
  after_ed,
  after_f0,
  after_f4,
  invalid,
};

constexpr Utf8State utf8_step(Utf8State state, unsigned char byte) {
  using enum Utf8State;
  if (state == between) {
    if (byte < 0x80) return between;
    if (byte < 0xC2 || byte > 0xF4) return invalid;
    if (byte < 0xE0) return one_left;
    if (byte < 0xF0) return byte == 0xE0 ? after_e0 : byte == 0xED ? after_ed : two_left;
    return byte == 0xF0 ? after_f0 : byte == 0xF4 ? after_f4 : three_left;
  }
  if (byte < 0x80 || byte > 0xBF) return invalid;
  if (state == one_left) return between;
  if (state == two_left) return one_left;
  if (state == three_left) return two_left;
  if (state == (byte < 0xA0 ? after_ed : after_e0)) return one_left;
  return state == (byte < 0x90 ? after_f4 : after_f0) ? two_left : invalid;
}

// How many bytes at the start are whole, valid characters.
inline std::size_t valid_utf8_size(std::string_view bytes) {
  std::size_t size = 0;
  Utf8State state = Utf8State::between;
  for (std::size_t i = 0; i < bytes.size() && state != Utf8State::invalid; ++i) {
    state = utf8_step(state, bytes[i]);
    if (state == Utf8State::between) size = i + 1;
  }
  return size;
}

inline bool is_utf8(std::string_view bytes) { return valid_utf8_size(bytes) == bytes.size(); }

// Turns bytes that arrive in chunks into valid UTF-8, as Python's errors="replace" would turn the
// whole: one U+FFFD for each maximal ill-formed part.
class Utf8Decoder {
 public:
  // Appends every character that `bytes` completes.
  void push(std::string_view bytes, std::string& text) {
    for (const char byte : bytes) {
      if (size_ > 0 && utf8_step(state_, byte) == Utf8State::invalid) finish(text);
      pending_[size_++] = byte;
      state_ = utf8_step(state_, byte);
      if (state_ == Utf8State::invalid) finish(text);
      if (state_ != Utf8State::between) continue;
      text.append(pending_.data(), size_);
      size_ = 0;
    }
  }

  // Appends U+FFFD if a character is unfinished.
  void finish(std::string& text) {
    if (size_ > 0) text += "\xEF\xBF\xBD";
    *this = {};
  }

 private:
  std::array<char, 4> pending_{};
  std::uint8_t size_ = 0;
  Utf8State state_ = Utf8State::between;
};

// The same for bytes that are all at hand. Valid UTF-8 stays as it is.
inline std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  Utf8Decoder decoder;
  decoder.push(bytes, text);
  decoder.finish(text);
  return text;
}

inline std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

inline std::string encode_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  std::string bytes(1, static_cast<char>(0xFF00 >> size | code >> 6 * (size - 1)));
  for (int i = size - 2; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
  return bytes;
}

// The rest is for valid text. Other bytes give meaningless results, but no read out of bounds.

constexpr bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

inline std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

// Removes the first character of a text that has one, and returns its bytes.
inline std::string_view take_character(std::string_view& text) {
  std::size_t size = 1;
  while (size < text.size() && is_continuation(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

// Takes the bytes of one character.
inline char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  char32_t code = lead & 0x7FU >> std::countl_one(lead);
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

// Each drops characters from its end of the text while `strips` is true of their bytes.
std::string_view strip_start(std::string_view text, const auto& strips) {
  for (std::string_view rest = text; !rest.empty() && strips(take_character(rest));) text = rest;
  return text;
}

std::string_view strip_end(std::string_view text, const auto& strips) {
  while (!text.empty()) {
    std::size_t start = text.size() - 1;
    while (start > 0 && is_continuation(text[start])) --start;
    if (!strips(text.substr(start))) break;
    text = text.substr(0, start);
  }
  return text;
}

}  // namespace tokendraw
