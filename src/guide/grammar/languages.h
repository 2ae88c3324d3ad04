// src/guide/grammar turns regular expressions into grammar rules:
//
//   pattern --regex_parser.h--> tree --regex.h--> Language --Languages::automaton--> Dfa
//           --rule_writer.h--> GrammarRules --rules.h--> EBNF
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "guide/grammar/characters.h"

namespace tokendraw::guide {

inline constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

// The greatest count of characters or items, which no context could hold. xgrammar counts in 32
// bits.
inline constexpr std::int64_t kMaxCount = 1'000'000;

// A regular set of texts, as an index into a Languages.
enum class Language : std::uint32_t { nothing, empty_text, anything };

// A deterministic automaton. It starts in state 0, and every state can reach an accepting one.
struct Dfa {
  struct State {
    Language rest;  // What may be read from here.
    bool accepts = false;
    std::vector<std::pair<CharSet, std::size_t>> edges;
  };
  std::vector<State> states;

  // The length of its longest text, or kUnbounded.
  std::int64_t longest() const;

  // The most characters that it can read from any state before it accepts, or kUnbounded.
  std::int64_t longest_to_accept() const;
};

// Regular expressions with intersection and complement, which is what lets a pattern, a format and
// lengths hold at once. Equal terms are interned, so they share one Language.
//
// Automata come from Brzozowski's derivatives. The derivative of a language by a character is what
// may follow that character, and each distinct derivative is a state:
//
//   ab*c --a--> b*c --c--> empty_text (accepts)
//               ^ |
//               +b+
class Languages {
 public:
  struct Term {
    enum class Kind { chars, concat, repeat, unite, intersect, complement, multiple };

    Kind kind;
    std::vector<Language> parts;
    std::int64_t min = 0;  // For `multiple`, the remainder so far.
    std::int64_t max = 0;  // For `multiple`, the divisor.
    CharSet chars;

    auto operator<=>(const Term&) const = default;
  };

  Languages();

  Language chars(const CharSet& set);
  Language literal(std::string_view text);
  Language concat(Language head, Language tail);
  Language repeat(Language part, std::int64_t min, std::int64_t max);
  Language unite(const std::vector<Language>& parts);
  Language intersect(const std::vector<Language>& parts);
  Language complement(Language part);
  Language lengths(std::int64_t min, std::int64_t max);
  Language multiples_of(std::int64_t divisor);  // As decimal digits.

  const Term& term(Language language) const { return *entry(language).term; }
  bool matches(Language language, std::string_view text);

  // Nothing if it would need more than `max_states`.
  std::optional<Dfa> automaton(Language language, std::size_t max_states);

 private:
  struct Entry {
    const Term* term;
    bool accepts_empty;
  };

  const Entry& entry(Language language) const {
    return entries_[static_cast<std::size_t>(language)];
  }
  Language intern(Term term);
  Language combine(Term::Kind kind, const std::vector<Language>& parts, Language neutral,
                   Language absorbing);
  Language derivative(Language language, char32_t character);
  Language derive(const Term& term, char32_t character);
  Language distribute(Language head, Language tail);
  void find_cuts(Language language, std::set<char32_t>& cuts) const;

  std::map<Term, Language> interned_;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, Language> derivatives_;
};

}  // namespace tokendraw::guide
