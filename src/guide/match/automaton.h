// src/guide/match follows a Grammar through an answer, and masks the tokens that cannot come next.
//
//   Parser      which terminals may come after which
//   Automaton   a state for each set of terminals being read, made when a text first reaches it
//   Cursor      states, half a character, and the items that must not come again
//   masks.h     walks the vocabulary's trie from a state
//   Matcher     the Constraint: shares all of this between a guide's requests, within limits
#pragma once

#include <array>
#include <memory>

#include "guide/match/parser.h"

namespace tokendraw::guide {

// Every state but `dead` leads to a complete text.
enum class State : std::uint32_t { dead, unknown = UINT32_MAX };

// A deterministic automaton over characters. It may have endless states, so it builds only those
// that are asked for. Its methods throw what Languages::spend() does, and then leave it unusable.
class Automaton {
 public:
  // A state's edges: `targets[i]` is where the characters from `cuts[i]` up to the next cut lead.
  struct Edges {
    std::array<State, 128> ascii;  // The same by character, for speed.
    std::vector<char32_t> cuts;
    std::vector<State> targets;
    State source;

    CharSet::Range range(std::size_t edge) const {
      return {cuts[edge], edge + 1 < cuts.size() ? cuts[edge + 1] - 1 : kLastCharacter};
    }
    std::size_t edge_of(char32_t character) const {
      return std::ranges::upper_bound(cuts, character) - cuts.begin() - 1;
    }
  };

  // `check` is called now and then during long work, and throws to stop it.
  Automaton(std::shared_ptr<const Grammar> grammar, std::function<void()> check);

  const Grammar& grammar() const { return *grammar_; }
  Languages& languages() { return languages_; }
  std::span<const Thread> threads(State state) const { return states_[index(state)]; }
  bool is_complete(State state) const;

  State start();
  State unite(State one, State other);

  // After a bracket: the threads that open a container of distinct values, and all the others.
  std::pair<State, State> split_at_distinct(State state);

  Edges& edges(State state) {
    Edges* known = edges_[index(state)].get();
    return known != nullptr ? *known : add_edges(state);
  }

  State target(Edges& edges, std::size_t edge) {
    return edges.targets[edge] != State::unknown ? edges.targets[edge] : add_target(edges, edge);
  }

  State next(Edges& edges, char32_t character) {
    const State known = character < edges.ascii.size() ? edges.ascii[character] : State::unknown;
    return known != State::unknown ? known : target(edges, edges.edge_of(character));
  }

  bool takes_any(Edges& edges, CharSet::Range characters);

  // Where the terminals that name this token lead, whatever its text.
  State after_token(State state, TokenId token);

  // What it has added to the grammar.
  std::size_t bytes() const;

 private:
  static std::uint32_t index(State state) { return static_cast<std::uint32_t>(state); }
  Edges& add_edges(State state);
  State add_target(Edges& edges, std::size_t edge);
  State to_state(std::vector<Thread> threads, std::vector<Frame> ended);

  std::shared_ptr<const Grammar> grammar_;
  Languages languages_;
  Parser parser_;
  Interner<Thread> states_;
  std::vector<std::unique_ptr<Edges>> edges_;
  std::size_t edge_bytes_ = 0;
};

}  // namespace tokendraw::guide
