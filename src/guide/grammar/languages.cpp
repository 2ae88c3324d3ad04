#include "guide/grammar/languages.h"

#include "guide/grammar/guide_error.h"

namespace tokendraw::guide {
namespace {

constexpr Language kAnyChar{3};
constexpr std::size_t kMaxLanguageBytes = 64 << 20;
constexpr std::size_t kWorkBetweenChecks = 8192;

// A lower bound must stay below kEndless, which only the empty language has.
std::uint32_t least_of(std::uint64_t length) {
  return std::min<std::uint64_t>(length, kEndless - 1);
}
std::uint32_t most_of(std::uint64_t length) { return std::min<std::uint64_t>(length, kEndless); }

// What must be added to `remainder`, once so many digits follow it, to reach a multiple.
std::uint64_t shortfall(std::uint64_t remainder, std::uint32_t divisor, std::uint32_t digits) {
  for (; digits > 0 && remainder > 0; --digits) remainder = remainder * 10 % divisor;
  return (divisor - remainder) % divisor;
}

bool can_reach_multiple(std::uint64_t remainder, std::uint32_t divisor, std::uint32_t digits) {
  std::uint64_t missing = shortfall(remainder, divisor, digits);
  for (; digits > 0 && missing > 0; --digits) missing /= 10;
  return missing == 0;
}

}  // namespace

void check_minimum(std::int64_t count) {
  if (count > kMaxCount) throw GuideError("a minimum above 1000000 cannot be enforced");
}

const CharSet& plain_chars() {
  static const CharSet set = ~CharSet{{0, 0x1F},    {'"', '"'},       {'\\', '\\'},
                                      {0x7F, 0x9F}, {0x2028, 0x2029}, {0xD800, 0xDFFF}};
  return set;
}

Languages::Languages() {
  // The enum's three values, then kAnyChar.
  facts_ = {{kEndless, 0, Liveness::dead},
            {0, 0, Liveness::live, 1},
            {0, kEndless, Liveness::live, 1},
            {1, 1, Liveness::live, 1}};
  intern(Kind::unite, std::initializer_list<std::uint32_t>{});
  intern(Kind::concat, std::initializer_list<std::uint32_t>{});
  intern(Kind::repeat, {id(kAnyChar), 0, kEndless});
  chars(CharSet::all());
}

void Languages::spend(std::size_t work) {
  work_ += work;
  if (work_ < kWorkBetweenChecks) return;
  work_ = 0;
  if (bytes() > kMaxLanguageBytes) throw GuideError("the patterns are too complex");
  if (check_) check_();
}

std::size_t Languages::bytes() const {
  constexpr std::size_t kMapEntry = 48;
  return terms_.bytes() + (facts_.size() + visits_.size()) * sizeof(Facts) +
         derivatives_.size() * kMapEntry;
}

Language Languages::intern(Kind kind, std::span<const std::uint32_t> words) {
  spend(words.size() + 1);
  spelling_.assign(1, static_cast<std::uint32_t>(kind));
  spelling_.insert(spelling_.end(), words.begin(), words.end());
  const Language term{terms_.intern(spelling_)};
  if (id(term) == facts_.size()) {
    facts_.push_back(find_facts(term));
    if (accepts_empty(term)) facts_.back() = {0, facts_.back().most, Liveness::live, 1};
  }
  return term;
}

Language Languages::intern(Kind kind, std::initializer_list<std::uint32_t> words) {
  return intern(kind, std::span(words));
}

Language Languages::intern(Kind kind, const CharSet& set) {
  std::vector<std::uint32_t> bounds;
  for (const auto& [first, last] : set.ranges()) bounds.insert(bounds.end(), {first, last + 1});
  return bounds.empty() ? Language::nothing : intern(kind, bounds);
}

Languages::Facts Languages::find_facts(Language term) const {
  using enum Liveness;
  const std::span word = words(term);
  switch (kind(term)) {
    case Kind::chars:
    case Kind::tokens:
      return {1, 1, live, 1};
    case Kind::text:
      return {};
    case Kind::literal: {
      const std::uint32_t length = words(part(term, 0)).size() - word[1];
      return {length, length, live, 1};
    }
    case Kind::repeat: {
      const Facts& once = facts(part(term, 0));
      return {least_of(std::uint64_t{once.least} * word[1]),
              most_of(std::uint64_t{once.most} * word[2]), once.liveness, once.has_least};
    }
    case Kind::complement: {
      const Facts& barred = facts(part(term, 0));
      return {barred.least == 0, kEndless, barred.most < kEndless ? live : unknown};
    }
    case Kind::multiple: {
      if (shortfall(word[0], word[1], word[2]) == 0) return {0};
      std::uint32_t digits = 0;  // That must still come before the point.
      while (!can_reach_multiple(word[0], word[1], word[2] + digits)) ++digits;
      return {std::max(digits, 1U), kEndless, live};
    }
    case Kind::quoted:
      return {1, kEndless, facts(part(term, 0)).liveness};
    default:
      return combined_facts(term);
  }
}

Languages::Facts Languages::combined_facts(Language term) const {
  using enum Liveness;
  const Kind how = kind(term);
  Facts all = facts(part(term, 0));
  for (const std::uint32_t word : words(term).subspan(1)) {
    const Facts& next = facts(Language{word});
    const bool have_least = all.has_least != 0 && next.has_least != 0;
    if (how == Kind::concat) {
      all = {least_of(std::uint64_t{all.least} + next.least),
             most_of(std::uint64_t{all.most} + next.most),
             all.liveness == live && next.liveness == live ? live : unknown, have_least};
    } else if (how == Kind::unite) {
      all = {std::min(all.least, next.least), std::max(all.most, next.most),
             all.liveness == live || next.liveness == live ? live : unknown, have_least};
    } else {
      all = {std::max(all.least, next.least), std::min(all.most, next.most)};
    }
  }
  // A pattern under a bound on its length, the usual intersection, seldom needs a search.
  if (how == Kind::intersect && words(term).size() == 2) {
    const Facts& pattern = facts(part(term, 0));
    if (is_lengths(part(term, 1)) && pattern.has_least != 0 && pattern.least == all.least) {
      return {all.least, all.most, live, 1};
    }
  }
  return all;
}

std::vector<Language> Languages::parts(Language term) const {
  std::vector<Language> result(words(term).size());
  std::ranges::transform(words(term), result.begin(), [](auto word) { return Language{word}; });
  return result;
}

bool Languages::is_lengths(Language term) const {
  return term == kAnyChar || (kind(term) == Kind::repeat && part(term, 0) == kAnyChar);
}

std::span<const std::uint32_t> Languages::token_bounds(Language language) const {
  return kind(language) == Kind::tokens ? words(language) : std::span<const std::uint32_t>{};
}

Language Languages::chars(const CharSet& set) {
  const auto& ranges = set.ranges();
  const bool is_in_no_text =
      ranges.empty() || (is_surrogate(ranges.front().first) && is_surrogate(ranges.back().second));
  return is_in_no_text ? Language::nothing : intern(Kind::chars, set);
}

Language Languages::tokens(const CharSet& ids) { return intern(Kind::tokens, ids); }

Language Languages::literal(std::string_view text) {
  if (text.empty()) return Language::empty_text;
  const std::u32string characters = decode_utf8(text);
  const std::vector<std::uint32_t> words(characters.begin(), characters.end());
  return intern(Kind::literal, {id(intern(Kind::text, words)), 0});
}

Language Languages::concat(Language head, Language tail) {
  if (head == Language::nothing || tail == Language::nothing) return Language::nothing;
  if (head == Language::empty_text) return tail;
  if (tail == Language::empty_text) return head;
  if (tail == Language::anything && accepts_empty(head)) return tail;
  if (!is_chain(head)) return intern(Kind::concat, {id(head), id(tail)});
  std::vector<Language> links;
  for (; is_chain(head); head = part(head, 1)) links.push_back(part(head, 0));
  links.push_back(head);
  for (; !links.empty(); links.pop_back()) tail = concat(links.back(), tail);
  return tail;
}

Language Languages::repeat(Language part, std::int64_t min, std::int64_t max) {
  if (min > max) return Language::nothing;
  if (max == 0 || part == Language::empty_text) return Language::empty_text;
  if (part == Language::nothing) return min == 0 ? Language::empty_text : part;
  if (min == 1 && max == 1) return part;
  const std::uint32_t least = accepts_empty(part) ? 0 : least_of(min);
  return intern(Kind::repeat, {id(part), least, to_count(max)});
}

std::vector<Language> Languages::flatten(Kind kind, const std::vector<Language>& parts) const {
  std::vector<Language> flat;
  flat.reserve(parts.size());
  for (const Language part : parts) {
    if (this->kind(part) != kind) {
      flat.push_back(part);
    } else {
      for (const std::uint32_t word : words(part)) flat.push_back(Language{word});
    }
  }
  sort_unique(flat);
  return flat;
}

Language Languages::combine(Kind kind, const std::vector<Language>& parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<std::uint32_t> words(parts.size());
  std::ranges::transform(parts, words.begin(), id);
  return intern(kind, words);
}

Language Languages::unite(const std::vector<Language>& parts) {
  const std::vector<Language> flat = flatten(Kind::unite, parts);
  if (std::ranges::binary_search(flat, Language::anything)) return Language::anything;
  return combine(Kind::unite, flat);
}

// All bounds on the length become one part, which comes last, unless the others imply it.
Language Languages::intersect(const std::vector<Language>& parts) {
  std::vector<Language> flat = flatten(Kind::intersect, parts);
  Facts bounds{0}, others{0};
  for (const Language part : flat) {
    Facts& into = is_lengths(part) ? bounds : others;
    into = {std::max(into.least, facts(part).least), std::min(into.most, facts(part).most)};
  }
  const std::uint32_t most = std::min(bounds.most, others.most);
  if (std::max(bounds.least, others.least) > most) return Language::nothing;
  if (most == 0) return Language::empty_text;
  std::erase_if(flat, [this](Language part) { return is_lengths(part); });
  const std::uint32_t min = bounds.least > others.least ? bounds.least : 0;
  const std::uint32_t max = bounds.most < others.most ? bounds.most : kEndless;
  if (flat.empty() || min > 0 || max < kEndless) flat.push_back(lengths(min, max));
  return combine(Kind::intersect, flat);
}

Language Languages::complement(Language part) {
  if (part == Language::nothing) return Language::anything;
  if (part == Language::anything) return Language::nothing;
  if (kind(part) == Kind::complement) return this->part(part, 0);
  return intern(Kind::complement, {id(part)});
}

Language Languages::free_of(Language barred) {
  return complement(concat(Language::anything, concat(barred, Language::anything)));
}

Language Languages::lengths(std::int64_t min, std::int64_t max) {
  return repeat(kAnyChar, min, max);
}

Language Languages::multiples_of(std::uint32_t units, std::uint32_t places) {
  return multiple(0, units, places, false);
}

Language Languages::multiple(std::uint64_t remainder, std::uint32_t divisor, std::uint32_t places,
                             bool has_point) {
  remainder %= divisor;
  if (has_point && !can_reach_multiple(remainder, divisor, places)) return Language::nothing;
  return intern(Kind::multiple,
                {static_cast<std::uint32_t>(remainder), divisor, places, has_point});
}

Language Languages::quoted(Language value, Spellings spellings) {
  if (value == Language::nothing) return value;
  if (!is_lengths(value)) spellings = Spellings::one;
  return intern(Kind::quoted, {id(value), static_cast<std::uint32_t>(spellings)});
}

}  // namespace tokendraw::guide
