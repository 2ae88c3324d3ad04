// Guides work in code points, not bytes: sets of them, and UTF-8 in and out.
#pragma once

#include <compare>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tokendraw::guide {

inline constexpr char32_t kLastCharacter = 0x10FFFF;
inline constexpr char32_t kAfterSurrogates = 0xE000;

// No UTF-8 text holds one.
inline bool is_surrogate(char32_t code) { return code >= 0xD800 && code < kAfterSurrogates; }

// Throws GuideError unless `text` is UTF-8.
std::u32string decode_utf8(std::string_view text);

// At most about `limit` bytes of `text`, as one line of UTF-8.
std::string one_line(std::string_view text, std::size_t limit);

// A set of code points.
class CharSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  // Both ends are in it.

  CharSet() = default;
  CharSet(std::initializer_list<Range> ranges);
  static CharSet of(char32_t character) { return {Range{character, character}}; }
  static CharSet all() { return {Range{0, kLastCharacter}}; }

  void add(Range range);
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  CharSet operator~() const;

  bool contains(char32_t character) const;
  bool empty() const { return ranges_.empty(); }
  const std::vector<Range>& ranges() const { return ranges_; }

  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<Range> ranges_;  // In order, with a gap between neighbours.
};

}  // namespace tokendraw::guide
