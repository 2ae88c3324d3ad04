// The candidate list: a row's likeliest tokens, gathered into shared memory in one pass.
#pragma once

#include "kernels/cuda/select.h"

namespace tokendraw::cuda {

// The greatest k that a list can serve: the rest of it is room to gather in.
inline constexpr std::uint32_t kMaxListedK = kListSize / 2;

// Calls take(place, logit) for each of the list's `count` tokens that reaches `floor`. A thread
// always gets the same places. It holds no barrier.
template <typename Take>
TOKENDRAW_DEVICE void for_each_listed(std::uint32_t count, float floor, Take take) {
  TOKENDRAW_NO_UNROLL
  for (std::uint32_t place = thread_index(); place < count; place += kThreads) {
    const float logit = shared().logits[place];
    if (logit >= floor) take(place, logit);
  }
}

// As select_logit, with the `slack` of select.
template <typename Weigh>
TOKENDRAW_DEVICE float select_listed(const Row& row, std::uint32_t count, float floor,
                                     std::uint64_t budget, std::uint64_t slack, Weigh weigh) {
  const auto visit = [&](std::uint32_t low, auto add) {
    for_each_listed(count, from_key(low),
                    [&](std::uint32_t, float logit) { add(to_key(logit), weigh(logit)); });
  };
  return from_key(select(to_key(floor), to_key(row.max), budget, slack, visit));
}

// A floor that lets in the list's k best, those that tie with them, and under `slack` more.
TOKENDRAW_DEVICE float listed_top_k_floor(const Row& row, std::uint32_t count, std::uint32_t k,
                                          float floor, std::uint32_t slack = 1) {
  return select_listed(row, count, floor, k, slack, [](float) { return std::uint64_t{1}; });
}

// Raises `floor` to near the list's k-th logit, drops what falls below, and returns the new count.
TOKENDRAW_DEVICE std::uint32_t shorten_list(const Row& row, std::uint32_t count, std::uint32_t k,
                                            float& floor) {
  Shared& memory = shared();
  floor = listed_top_k_floor(row, count, k, floor, kThreads / 4);
  if (thread_index() == 0) memory.count = 0;
  // Survivors move only to places that have been read.
  TOKENDRAW_NO_UNROLL
  for (std::uint32_t start = 0; start < count; start += kThreads) {
    const std::uint32_t own = start + thread_index();
    const float logit = own < count ? memory.logits[own] : -kInfinity;
    const TokenId token = own < count ? memory.tokens[own] : 0;
    sync_block();
    if (logit < floor) continue;
    const std::uint32_t place = atomic_add(memory.count, 1);
    memory.logits[place] = logit, memory.tokens[place] = token;
  }
  sync_block();
  count = memory.count;
  sync_block();
  return count;
}

// Lists the strip's tokens that reach `floor` and are not among the bits of `listed`, and adds them
// to it. Returns false if some did not fit. It holds no barrier.
TOKENDRAW_DEVICE bool append(const Strip& strip, float floor, std::uint32_t& listed) {
  Shared& memory = shared();
  std::uint32_t wanted = 0;
  TOKENDRAW_UNROLL
  for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
    wanted |= std::uint32_t{strip.logits[i] >= floor} << i;
  }
  wanted &= ~listed;
  if (wanted == 0) return true;
  std::uint32_t place = atomic_add(memory.count, count_bits(wanted));
  TOKENDRAW_UNROLL
  for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
    if ((wanted >> i & 1) == 0 || place >= kListSize) continue;
    memory.logits[place] = strip.logits[i];
    memory.tokens[place++] = static_cast<TokenId>(strip.token(i));
    listed |= 1u << i;
  }
  return (wanted & ~listed) == 0;
}

// Puts the tokens that reach `floor` in Shared::logits and Shared::tokens, in no fixed order, and
// returns their count, or more than kListSize if they do not fit.
//
// With a `k` above 0, only the k best and their ties are sure to be there: when the list fills, its
// own k-th logit becomes the floor, and each thread goes on from where it stopped. The tiles'
// maxima alone give too low a floor when k nears their number, or when likely tokens share tiles.
TOKENDRAW_DEVICE std::uint32_t gather(const Row& row, std::uint32_t k, float& floor) {
  // Logits that rise with their ids, or tie, would refill the list without end.
  constexpr int kMaxRefills = 12;
  Shared& memory = shared();
  if (thread_index() == 0) memory.count = 0;
  std::uint32_t count = 0;
  int refills = 0;
  // For a large k the lowest ids go first, alone. A model's likely tokens are mostly among them, so
  // the floor that they give rules out most other tiles.
  std::uint32_t end = k > kThreads / 2 ? kThreads / 2 : kTileListSize;
  for (std::uint32_t start = 0; start < row.tiles; start = end, end += kTileListSize) {
    const std::uint32_t tiles = list_tiles(start, lesser(end, row.tiles), [&](std::uint32_t tile) {
      return row.maxima[tile] >= floor;
    });
    std::uint32_t next = thread_index() / kTeamSize, listed = 0;
    for (;;) {
      next = read_listed_tiles<Fetch::ahead>(row, next, tiles, [&](const Strip& strip) {
        if (!append(strip, floor, listed)) return false;
        listed = 0;
        return true;
      });
      sync_block();
      count = memory.count;
      sync_block();
      if (count <= kListSize) break;
      if (k == 0 || ++refills > kMaxRefills) return count;
      if (shorten_list(row, kListSize, k, floor) > kListSize * 3 / 4) return count;
    }
  }
  return count;
}

}  // namespace tokendraw::cuda
