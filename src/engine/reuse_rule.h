// How much of a cached prefix a request may take: see PrefixReuse. Every boundary follows from the
// cached tokens and from the requests that made them, so whoever asks cannot choose one.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/prompt_images.h"
#include "tokendraw/engine.h"

namespace tokendraw::engine {

// Lengths at which the request that made some cached tokens ended its prompt or its answer. A
// request that reuses the tokens does not inherit them. Otherwise a caller could plant a boundary
// inside another's prompt, and then test that prompt one token at a time.
using Ends = std::vector<std::size_t>;

inline bool has_end(const Ends& ends, std::size_t length) {
  return std::ranges::find(ends, length) != ends.end();
}

inline void add_end(Ends& ends, std::size_t length) {
  if (!has_end(ends, length)) ends.push_back(length);
}

class ReuseRule {
 public:
  static constexpr std::size_t kStride = 64;

  ReuseRule(PrefixReuse reuse, std::vector<TokenId> eos_ids)
      : reuse_(reuse), eos_ids_(std::move(eos_ids)) {}

  // `common` is the start that the request shares with the cached tokens, and `ends` are theirs.
  std::size_t reusable(std::span<const TokenId> common, const Ends& ends) const {
    std::size_t length = common.size();
    while (length > 0 && !may_end(common.first(length), ends)) --length;
    return length;
  }

  // Whether cached `tokens` can serve every request that their first `length`, cached separately,
  // could. A chat's turn supersedes the turn before.
  bool supersedes(std::span<const TokenId> tokens, const Ends& ends, std::size_t length) const {
    return reusable(tokens.first(length), ends) == length ||
           (length < tokens.size() && is_eos(tokens[length]));
  }

  // `cached` ends where its caller chose, so its last few tokens may be a guess at those of
  // `tokens`. Returns the last boundary before that guess, or 0 if the two differ before it.
  std::size_t contested(std::span<const TokenId> cached, std::span<const TokenId> tokens) const {
    if (cached.size() > tokens.size()) return 0;
    const std::size_t length = reusable(cached, {});
    const bool is_shared =
        length < cached.size() && std::ranges::equal(cached.first(length), tokens.first(length));
    return is_shared ? length : 0;
  }

  bool is_eos(TokenId token) const { return std::ranges::count(eos_ids_, token) > 0; }

 private:
  bool may_end(std::span<const TokenId> prefix, const Ends& ends) const {
    const std::size_t length = prefix.size();
    // Only the text after a tile shows that all of the tile is in common.
    if (is_image_token(prefix.back())) return false;
    // A chat template closes each message with an EOS id.
    return reuse_ != PrefixReuse::boundaries || length % kStride == 0 || has_end(ends, length) ||
           is_eos(prefix.back()) || (length > 1 && is_image_token(prefix[length - 2]));
  }

  PrefixReuse reuse_;
  std::vector<TokenId> eos_ids_;
};

inline std::size_t common_length(std::span<const TokenId> one, std::span<const TokenId> other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

}  // namespace tokendraw::engine
