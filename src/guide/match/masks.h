// Makes one automaton's token masks by walking the vocabulary's trie, and caches them by state.
#pragma once

#include <unordered_map>

#include "guide/match/cursor.h"
#include "guide/match/vocabulary.h"

namespace tokendraw::guide {

class Masks {
 public:
  // Both must outlive it.
  Masks(Automaton& automaton, const GrammarVocabulary& vocabulary);

  // The tokens that may come next. Valid until the next call.
  std::span<const std::uint32_t> at(const Cursor& cursor);

  // Moves past a token, or returns false if it is not in the cursor's mask.
  bool advance(Cursor& cursor, TokenId token);

  std::size_t bytes() const { return by_state_.size() * (scratch_.size() + 16) * 4; }

 private:
  using Mask = std::vector<std::uint32_t>;

  Mask make(State state);
  void walk_trie(State state, std::uint8_t free_length, Mask& mask);
  const Mask& of(State state);
  void drop_repeats(const Branch& branch, std::uint32_t begin, std::uint32_t end, Mask& mask);
  bool allows(Cursor cursor, TokenId token) { return advance(cursor, token); }

  Automaton& automaton_;
  const GrammarVocabulary& vocabulary_;
  bool has_distinct_values_;
  std::unordered_map<State, Mask> by_state_;
  Mask scratch_;
};

}  // namespace tokendraw::guide
