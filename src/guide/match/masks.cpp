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
  State named = State::dead;
  for (std::size_t i = 0; i < cursor.branches.size() && cursor.partial.empty(); ++i) {
    named = std::max(named, automaton_.after_token(cursor.branches[i].state, token));
  }
  const std::string_view piece = vocabulary_.piece(token);
  const bool is_text = !std::ranges::binary_search(vocabulary_.texts().special, token) ||
                       std::ranges::binary_search(automaton_.grammar().named_tokens, token);
  if (piece.empty() || !is_text) cursor.branches.clear();
  cursor.read(automaton_, piece);
  // No terminal within JSON names a token, so only the branch outside it can have led there.
  if (named != State::dead) cursor.add(automaton_, {named});
  return !cursor.branches.empty();
}

std::span<const std::uint32_t> Masks::at(const Cursor& cursor) {
  if (cursor.partial.empty() && !has_distinct_values_) return of(cursor.branches[0].state);
  std::ranges::fill(scratch_, 0);
  if (!cursor.partial.empty()) {
    for (const TokenId token : vocabulary_.continuations()) {
      if (allows(cursor, token)) add_token(scratch_, token);
    }
    return scratch_;
  }
  for (const Branch& branch : cursor.branches) {
    Mask own = of(branch.state);
    if (branch.values.may_repeat()) drop_repeats(branch, 0, vocabulary_.trie().size(), own);
    std::ranges::transform(scratch_, own, scratch_.begin(), std::bit_or{});
  }
  // Otherwise a token can repeat a value only through punctuation. And a state's mask lacks those
  // that go on past the bracket of distinct values.
  for (const std::span<const TokenId> tokens :
       {vocabulary_.punctuated(), std::span(automaton_.grammar().named_tokens)}) {
    for (const TokenId token : tokens) {
      const bool may_fit = has_token(scratch_, token) ||
                           vocabulary_.piece(token).find_first_of("[{") != std::string_view::npos;
      if (may_fit) (allows(cursor, token) ? add_token : drop_token)(scratch_, token);
    }
  }
  return scratch_;
}

const Masks::Mask& Masks::of(State state) {
  auto known = by_state_.find(state);
  if (known == by_state_.end()) known = by_state_.emplace(state, make(state)).first;
  return known->second;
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
    if (allows({{{state}}}, token)) add_token(mask, token);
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
      continue;
    }
    if (node.character >= edges->ascii.size() && edges->cuts.back() <= edges->ascii.size() &&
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
void Masks::drop_repeats(const Branch& branch, std::uint32_t begin, std::uint32_t end, Mask& mask) {
  const std::span trie = vocabulary_.trie();
  Automaton::Edges& edges = automaton_.edges(branch.state);
  std::vector<Branch> after;
  for (std::uint32_t index = begin; index < end; index = trie[index].end) {
    const TrieNode& node = trie[index];
    const bool is_partial = node.character > kLastCharacter;
    if (node.character == '[' || node.character == '{' ||
        (!is_partial && automaton_.next(edges, node.character) == State::dead)) {
      continue;
    }
    after.clear();
    if (!is_partial) Branch(branch).read(automaton_, node.character, after);
    const bool is_open = is_partial ? branch.can_go_on(automaton_, vocabulary_.partial(node))
                                    : !after.empty() && after[0].can_go_on(automaton_);
    if (!is_open) {
      for (const TrieNode& below : trie.subspan(index, node.end - index)) {
        if (below.token >= 0) drop_token(mask, below.token);
      }
    } else if (!is_partial && after[0].values.may_repeat()) {
      drop_repeats(after[0], index + 1, node.end, mask);
    }
  }
}

}  // namespace tokendraw::guide
