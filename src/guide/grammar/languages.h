// src/guide/grammar is what every kind of guide becomes: context-free rules, whose terminals are
// regular languages.
//
//   pattern --regex_parser.h--> tree --regex.h--> Language --> GrammarRules --rules.h--> Grammar
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "guide/grammar/characters.h"
#include "guide/grammar/interner.h"

namespace tokendraw::guide {

inline constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

// The greatest minimum of characters or items, and the greatest count in a pattern.
inline constexpr std::int64_t kMaxCount = 1'000'000;

// Throws GuideError above it.
void check_minimum(std::int64_t count);

// Counts are kept in 32 bits, where this one means no limit. No context holds a text that long.
inline constexpr std::uint32_t kEndless = UINT32_MAX;

inline std::uint32_t to_count(std::int64_t count) {
  return std::clamp<std::int64_t>(count, 0, kEndless);
}

// What most tokens are made of, and what both a JSON string and a pattern's `.` take as it is.
const CharSet& plain_chars();

// Whether `value` is in the set that starts and stops at each of `bounds` in turn.
inline bool is_within(std::span<const std::uint32_t> bounds, std::uint32_t value) {
  return (std::ranges::upper_bound(bounds, value) - bounds.begin()) % 2 == 1;
}

// A regular set of texts, as an index into a Languages.
enum class Language : std::uint32_t { nothing, empty_text, anything };

// How many ways there are to write a JSON value.
enum class Spellings : std::uint32_t {
  one,  // So that texts can be compared in place of values.
  all,
};

// Regular expressions with intersection and complement, which is what lets a pattern, a format and
// lengths hold at once. Equal terms are interned, so they share one Language.
//
// No automaton is built ahead. Brzozowski's derivative of a language by a character is what may
// follow that character, so text is matched by taking one derivative after another. A count is then
// just a number in a term:
//
//   ab{0,900}c --a--> b{0,900}c --b--> b{0,899}c --c--> empty_text
//
// Methods throw GuideError if the terms grow too many or too deep.
class Languages {
 public:
  Languages();

  // languages.cpp
  Language chars(const CharSet& set);
  Language literal(std::string_view text);
  Language concat(Language head, Language tail);
  Language repeat(Language part, std::int64_t min, std::int64_t max);
  Language unite(const std::vector<Language>& parts);
  Language intersect(const std::vector<Language>& parts);
  Language complement(Language part);
  Language free_of(Language barred);  // The texts that hold none of its texts.
  Language lengths(std::int64_t min, std::int64_t max);
  // Decimals, with or without a point, that are multiples of `units` / 10^`places`.
  Language multiples_of(std::uint32_t units, std::uint32_t places);
  // What follows the opening quote of a JSON string whose value is in `value`. Only a string that
  // takes every character can have more than one escape for each.
  Language quoted(Language value, Spellings spellings);
  // One of these tokens, whatever its text. It can only be a whole terminal.
  Language tokens(const CharSet& ids);

  bool accepts_empty(Language language) const { return facts(language).least == 0; }

  // For tokens(), the ids at which the set starts and stops in turn. Otherwise nothing.
  std::span<const std::uint32_t> token_bounds(Language language) const;

  // derivatives.cpp
  Language derivative(Language language, char32_t character);
  bool matches(Language language, std::string_view text);

  // Whether it has any text. Intersections and complements can be empty without being `nothing`.
  bool is_live(Language language);

  // How many texts it has, up to `limit`.
  std::int64_t count_texts(Language language, std::int64_t limit);

  // In order, 0 and each character whose derivatives may differ from those of the one before.
  std::vector<char32_t> cuts(std::vector<Language> languages);

  // A length up to which every text of plain_chars() begins a text of this live language.
  std::uint32_t free_length(Language language) const { return free_length(language, 0, kEndless); }

  // Counts work, and now and then calls `check`, which throws to stop it.
  void spend(std::size_t work);
  void set_check(std::function<void()> check) { check_ = std::move(check); }

  std::size_t bytes() const;

  static void for_each_array(auto& self, auto visit) {
    Interner<std::uint32_t>::for_each_array(self.terms_, visit);
    visit(self.facts_);
  }

 private:
  // A term is its kind, then these words.
  enum class Kind : std::uint32_t {
    chars,       // The characters at which the set starts and stops in turn.
    tokens,      // The same for ids.
    text,        // Characters, for literals to point into.
    literal,     // A text, and how many of its characters have been read.
    concat,      // A head that is no concat, and a tail. With neither, the empty text.
    repeat,      // A part, and the least and the most times.
    unite,       // Parts, in order.
    intersect,   // Likewise.
    complement,  // A part.
    multiple,    // The remainder so far, the divisor, places left, and whether the point was read.
    quoted,      // A value, and Spellings.
  };

  enum class Liveness : std::uint16_t { unknown, live, dead };

  struct Facts {
    std::uint32_t least = 1;  // No text is shorter. It is 0 only if the empty text is one.
    std::uint32_t most = kEndless;
    Liveness liveness = Liveness::unknown;
    std::uint16_t has_least = 0;  // Whether some text is known to have that length.
  };

  class Descent;

  static std::uint32_t id(Language language) { return static_cast<std::uint32_t>(language); }
  const Facts& facts(Language language) const { return facts_[id(language)]; }
  std::span<const std::uint32_t> words(Language term) const { return terms_[id(term)].subspan(1); }
  Kind kind(Language term) const { return static_cast<Kind>(terms_[id(term)][0]); }
  Language part(Language term, std::size_t index) const { return Language{words(term)[index]}; }
  std::vector<Language> parts(Language term) const;
  bool is_chain(Language term) const { return kind(term) == Kind::concat && !words(term).empty(); }
  bool is_lengths(Language term) const;

  // languages.cpp
  Language intern(Kind kind, std::span<const std::uint32_t> words);
  Language intern(Kind kind, std::initializer_list<std::uint32_t> words);
  Language intern(Kind kind, const CharSet& set);
  Language combine(Kind kind, const std::vector<Language>& parts);
  std::vector<Language> flatten(Kind kind, const std::vector<Language>& parts) const;
  Language multiple(std::uint64_t remainder, std::uint32_t divisor, std::uint32_t places,
                    bool has_point);
  Facts find_facts(Language term) const;
  Facts combined_facts(Language term) const;

  // derivatives.cpp
  Language derive(Language term, char32_t character);
  Language derive_multiple(Language term, char32_t character);
  Language derive_quoted(Language term, char32_t character);
  Language any_escape();
  Language distribute(Language head, Language tail);
  bool find_text(Language start);
  bool is_live_at_some_length(Language term);
  std::uint32_t free_length(Language term, std::uint32_t min, std::uint32_t max) const;

  Interner<std::uint32_t> terms_;
  std::vector<Facts> facts_;

  std::unordered_map<std::uint64_t, Language> derivatives_;
  Language any_escape_ = Language::nothing;
  std::vector<std::uint32_t> spelling_;  // Of the term being interned.
  std::vector<std::uint64_t> visits_;    // For each term, the last call of cuts() that saw it.
  std::uint64_t visit_ = 0;
  std::size_t depth_ = 0;
  std::size_t work_ = 0;
  std::function<void()> check_;
};

}  // namespace tokendraw::guide
