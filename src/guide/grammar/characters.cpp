#include "guide/grammar/characters.h"

#include <algorithm>

#include "guide/grammar/guide_error.h"
#include "text/utf8.h"

namespace tokendraw::guide {

std::u32string decode_utf8(std::string_view text) {
  if (!is_utf8(text)) throw GuideError("the guide is not valid UTF-8");
  std::u32string characters;
  while (!text.empty()) characters += code_point(take_character(text));
  return characters;
}

std::string one_line(std::string_view text, std::size_t limit) {
  std::string line = to_valid_utf8(text.substr(0, limit));
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
  return text.size() > limit ? line + "..." : line;
}

CharSet::CharSet(std::initializer_list<Range> ranges) {
  for (const Range& range : ranges) add(range);
}

void CharSet::add(Range range) {
  const auto first = std::ranges::partition_point(
      ranges_, [&](const Range& other) { return other.second + 1 < range.first; });
  auto last = first;
  for (; last != ranges_.end() && last->first <= range.second + 1; ++last) {
    range = {std::min(range.first, last->first), std::max(range.second, last->second)};
  }
  ranges_.insert(ranges_.erase(first, last), range);
}

CharSet CharSet::operator|(const CharSet& other) const {
  CharSet result = *this;
  for (const Range& range : other.ranges_) result.add(range);
  return result;
}

CharSet CharSet::operator~() const {
  CharSet result;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) result.ranges_.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCharacter) result.ranges_.emplace_back(next, kLastCharacter);
  return result;
}

bool CharSet::contains(char32_t character) const {
  const auto range = std::ranges::lower_bound(ranges_, character, {}, &Range::second);
  return range != ranges_.end() && range->first <= character;
}

}  // namespace tokendraw::guide
