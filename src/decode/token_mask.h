// Token masks in xgrammar's layout: a bit for each id, set if it is allowed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::decode {

using TokenMask = std::vector<std::uint32_t>;

inline bool allows_any(std::span<const std::uint32_t> mask) {
  return std::ranges::any_of(mask, [](std::uint32_t word) { return word != 0; });
}

inline bool allows(std::span<const std::uint32_t> mask, TokenId id) {
  return (mask[id / 32] >> (id % 32) & 1) != 0;
}

inline void allow(std::span<std::uint32_t> mask, TokenId id) { mask[id / 32] |= 1U << (id % 32); }
inline void forbid(std::span<std::uint32_t> mask, TokenId id) {
  mask[id / 32] &= ~(1U << (id % 32));
}

inline void intersect(TokenMask& mask, const TokenMask& other) {
  for (std::size_t word = 0; word < mask.size(); ++word) mask[word] &= other[word];
}

// What both allow, where an empty mask allows all. The result may point into `storage`.
inline std::span<const std::uint32_t> join(std::span<const std::uint32_t> first,
                                           std::span<const std::uint32_t> second,
                                           TokenMask& storage) {
  if (first.empty() || second.empty()) return first.empty() ? second : first;
  storage.resize(std::min(first.size(), second.size()));
  std::ranges::transform(first, second, storage.begin(), std::bit_and{});
  return storage;
}

// Allows the ids below `count`.
inline TokenMask first_ids(std::size_t count, std::size_t vocab_size) {
  TokenMask mask(mask_words(vocab_size));
  std::fill_n(mask.begin(), count / 32, ~0U);
  if (count % 32 != 0) mask[count / 32] = (1U << (count % 32)) - 1;
  return mask;
}

}  // namespace tokendraw::decode
