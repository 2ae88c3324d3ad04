#include "tokenizer/merges.h"

#include <queue>
#include <stdexcept>

namespace tokendraw::bpe {
namespace {

constexpr TokenId kMergedAway = -1;

std::uint64_t pair_key(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

struct Candidate {
  std::uint32_t rank;
  std::int32_t position;
  TokenId result;

  auto operator<=>(const Candidate&) const = default;
};

}  // namespace

Merges::Merges(const Vocabulary& vocabulary) {
  ids_.reserve(vocabulary.tokens.size());
  for (std::size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.types[id] == TokenType::unused) continue;
    if (!ids_.emplace(vocabulary.tokens[id], static_cast<TokenId>(id)).second) {
      throw std::runtime_error("the token \"" + vocabulary.tokens[id] + "\" has two ids");
    }
  }
  merges_.reserve(vocabulary.merges.size());
  std::uint32_t rank = 0;
  for (const std::string& merge : vocabulary.merges) {
    const std::size_t space = merge.find(' ');
    const std::string left = merge.substr(0, space);
    const std::string right = space == std::string::npos ? "" : merge.substr(space + 1);
    const auto left_id = find(left), right_id = find(right), result = find(left + right);
    if (!left_id || !right_id || !result) {
      throw std::runtime_error("the merge \"" + merge + "\" needs a token that is missing");
    }
    merges_[pair_key(*left_id, *right_id)] = {rank++, *result};
  }
}

std::optional<TokenId> Merges::find(std::string_view token) const {
  const auto entry = ids_.find(token);
  return entry == ids_.end() ? std::nullopt : std::optional(entry->second);
}

const Merges::Merge* Merges::find(TokenId left, TokenId right) const {
  const auto entry = merges_.find(pair_key(left, right));
  return entry == merges_.end() ? nullptr : &entry->second;
}

// The word is a linked list over its ids, and a heap holds the mergeable pairs by rank and
// position. A merge writes its result on the left, unlinks the right, and pushes the two new pairs:
//
//   l - o - w - e - r      heap: (0: e r) (1: l o) (2: w e)
//   l - o - w - er  x      heap: (1: l o) (2: w e), and (w er) if that is a merge
//   lo  x - w - er  x      (2: w e) is stale by now, and is skipped when it comes up
void Merges::apply(std::vector<TokenId>& ids, std::size_t start) const {
  const auto size = static_cast<std::int32_t>(ids.size() - start);
  if (size < 2) return;
  TokenId* word = ids.data() + start;
  struct Link {
    std::int32_t previous, next;
  };
  std::vector<Link> links(size);
  for (std::int32_t i = 0; i < size; ++i) links[i] = {i - 1, i + 1};

  const auto merge_at = [&](std::int32_t i) -> const Merge* {
    if (i < 0 || word[i] == kMergedAway || links[i].next == size) return nullptr;
    return find(word[i], word[links[i].next]);
  };
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto consider = [&](std::int32_t i) {
    if (const Merge* merge = merge_at(i)) queue.push({merge->rank, i, merge->result});
  };
  for (std::int32_t i = 0; i < size; ++i) consider(i);

  while (!queue.empty()) {
    const auto [rank, i, result] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->result != result) continue;  // Stale.
    word[i] = result;
    word[links[i].next] = kMergedAway;
    links[i].next = links[links[i].next].next;
    if (links[i].next < size) links[links[i].next].previous = i;
    consider(links[i].previous);
    consider(i);
  }

  for (std::int32_t i = 0; i < size; i = links[i].next) ids[start++] = word[i];
  ids.resize(start);
}

}  // namespace tokendraw::bpe
