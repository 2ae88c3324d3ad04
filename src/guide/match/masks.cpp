#include "guide/match/masks.h"

namespace tokendraw::guide {
namespace {

using TrieNode = GrammarVocabulary::Node;

bool has_token(std::span<const std::uint32_t> mask, TokenId token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

void add_token(std::span<std::uint32_t> mask, TokenId token) {
  mask[token / 32] |= 1U << token % 32;
}

void drop_token(std::span<std::uint32_t> mask, TokenId token) {
  mask[token / 32] &= ~(1U << token % 32);
}

}  // namespace

Masks::Masks(Automaton& automaton, const GrammarVocabulary& vocabulary)
    : automaton_(automaton),
      vocabulary_(vocabulary),
      has_distinct_values_(std::ranges::count(automaton.grammar().symbols, Symbol::Kind::distinct,
                                              &Symbol::kind) > 0),
      scratch_(mask_words(vocabulary.size())) {}

bool Masks::advance(Cursor& cursor, TokenId token) {
  const State before = cursor.partial.empty() ? cursor.state : State::dead;
  const std::string_view piece = vocabulary_.piece(token);
  const bool is_text = !std::ranges::binary_search(vocabulary_.texts().special, token) ||
                       std::ranges::binary_search(automaton_.grammar().named_tokens, token);
  if (piece.empty() || !is_text || !cursor.read(automaton_, piece) ||
      !cursor.can_go_on(automaton_)) {
    cursor = {State::dead};
  }
  cursor.state = automaton_.after_token(before, token, cursor.state);
  return cursor.state != State::dead;
}

std::span<const std::uint32_t> Masks::at(const Cursor& cursor) {
  if (!cursor.partial.empty()) {
    std::ranges::fill(scratch_, 0);
    for (const TokenId token : vocabulary_.continuations()) {
      if (allows(cursor, token)) add_token(scratch_, token);
    }
    return scratch_;
  }
  auto known = by_state_.find(cursor.state);
  if (known == by_state_.end()) known = by_state_.emplace(cursor.state, make(cursor.state)).first;
  if (!has_distinct_values_) return known->second;

  // A token can repeat a value only by going on with one, or through punctuation.
  scratch_ = known->second;
  if (cursor.values.may_repeat()) drop_repeats(cursor, 0, vocabulary_.trie().size());
  for (const std::span<const TokenId> tokens :
       {vocabulary_.punctuated(), std::span(automaton_.grammar().named_tokens)}) {
    for (const TokenId token : tokens) {
      if (has_token(scratch_, token) && !allows(cursor, token)) drop_token(scratch_, token);
    }
  }
  return scratch_;
}

Masks::Mask Masks::make(State state) {
  const Languages& languages = automaton_.languages();
  std::uint32_t free_length = 0;
  for (const Thread& thread : automaton_.threads(state)) {
    free_length = std::max(free_length, languages.free_length(thread.rest));
  }
  free_length = std::min<std::uint32_t>(free_length, GrammarVocabulary::kMaxPlainLength);
  const std::span plain = vocabulary_.plain_tokens(free_length);
  Mask mask(plain.begin(), plain.end());
  walk_trie(state, free_length, mask);

  for (const TokenId token : automaton_.grammar().named_tokens) {
    if (allows({state}, token)) add_token(mask, token);
  }
  for (const Thread& thread : automaton_.threads(state)) {
    const std::span bounds = languages.token_bounds(thread.rest);
    for (std::size_t i = 0; i < bounds.size(); i += 2) {
      automaton_.languages().spend(bounds[i + 1] - bounds[i]);
      for (std::uint32_t token = bounds[i]; token < bounds[i + 1]; ++token) add_token(mask, token);
    }
  }
  return mask;
}

void Masks::walk_trie(State state, std::uint8_t free_length, Mask& mask) {
  struct Level {
    Automaton::Edges* edges;
    std::uint32_t end;
  };
  const std::span trie = vocabulary_.trie();
  std::vector<Level> levels(vocabulary_.trie_depth() + 1);
  levels[0] = {&automaton_.edges(state), static_cast<std::uint32_t>(trie.size())};
  for (std::uint32_t index = 0; index < trie.size();) {
    const TrieNode& node = trie[index];
    const auto [edges, end] = levels[node.depth];
    if (node.plain_length <= free_length) {
      index = node.end;
    } else if (node.character >= edges->ascii.size() && edges->cuts.back() <= edges->ascii.size() &&
               automaton_.target(*edges, edges->cuts.size() - 1) == State::dead) {
      index = end;  // Only ASCII can come here, and it sorts first.
    } else if (node.character > kLastCharacter) {
      if (automaton_.takes_any(*edges, vocabulary_.partial(node))) add_token(mask, node.token);
      ++index;
    } else if (const State next = automaton_.next(*edges, node.character); next == State::dead) {
      index = node.end;
    } else {
      if (node.token >= 0) add_token(mask, node.token);
      if (++index < node.end) levels[node.depth + 1] = {&automaton_.edges(next), node.end};
    }
  }
}

// Walks the sibling nodes from `begin` to `end` only while their text may still be an earlier
// value.
void Masks::drop_repeats(const Cursor& cursor, std::uint32_t begin, std::uint32_t end) {
  const std::span trie = vocabulary_.trie();
  Automaton::Edges& edges = automaton_.edges(cursor.state);
  for (std::uint32_t index = begin; index < end; index = trie[index].end) {
    const TrieNode& node = trie[index];
    if (node.character <= kLastCharacter && automaton_.next(edges, node.character) == State::dead) {
      continue;
    }
    Cursor after = cursor;
    const bool is_open =
        node.character > kLastCharacter
            ? cursor.can_go_on(automaton_, vocabulary_.partial(node))
            : after.read(automaton_, node.character) && after.can_go_on(automaton_);
    if (!is_open) {
      for (const TrieNode& below : trie.subspan(index, node.end - index)) {
        if (below.token >= 0) drop_token(scratch_, below.token);
      }
    } else if (after.values.may_repeat()) {
      drop_repeats(after, index + 1, node.end);
    }
  }
}

}  // namespace tokendraw::guide
