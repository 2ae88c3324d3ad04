// What the threads of a block do together. Unless it says otherwise, a function in this folder that
// uses shared memory is called by all of them, gives each the same result, and ends past a barrier.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cuda/editor.h"

namespace tokendraw::cuda {

inline constexpr std::uint32_t kTileListSize = 4 * kThreads;
inline constexpr std::uint32_t kListSize = 8 * kThreads;
inline constexpr std::uint32_t kClaims = 8 * kThreads;

// A token in a race.
struct Contender {
  double score;
  TokenId token;
  float logit;
};

struct Shared {
  std::uint64_t per_warp[kWarps][2];
  bool is_last;

  // The row's own. They are seldom read, and registers are short.
  Filters filters;
  std::uint64_t noise_key;
  Editor editor;        // If Row::is_edited.
  Contender likeliest;  // See FilteredRow::draw.
  double nucleus;

  std::uint32_t tile_count;  // See list_tiles.
  std::uint32_t tiles[kTileListSize];

  std::uint32_t bucket_low[kThreads];  // See select.
  std::uint32_t bucket_high[kThreads];
  std::uint32_t chosen_bucket;
  std::uint64_t chosen_mass;
  std::uint64_t mass_before;

  std::uint32_t count;  // See gather.
  float logits[kListSize];
  union {
    TokenId tokens[kListSize];
    std::uint32_t claims[kClaims];  // Before the scan. See write_patches.
  };
  std::uint64_t masses[kThreads];
};
static_assert(sizeof(Shared) <= 48 * 1024, "the limit on static shared memory");

TOKENDRAW_DEVICE Shared& shared() { return shared_memory<Shared>(); }
TOKENDRAW_DEVICE std::uint32_t lane_index() { return thread_index() % kWarpSize; }
TOKENDRAW_DEVICE std::uint32_t warp_index() { return thread_index() / kWarpSize; }

struct Plus {
  template <typename T>
  TOKENDRAW_DEVICE T operator()(T left, T right) const {
    return left + right;
  }
};

template <typename T>
TOKENDRAW_DEVICE T lesser(T left, T right) {
  return right < left ? right : left;
}

// Over each run of kLanes lanes, in a fixed order. `combine` must commute.
template <std::uint32_t kLanes, typename T, typename Combine>
TOKENDRAW_DEVICE T reduce_lanes(T value, Combine combine) {
  TOKENDRAW_UNROLL
  for (std::uint32_t step = 1; step < kLanes; step *= 2) {
    value = combine(value, shuffle(value, lane_index() ^ step));
  }
  return value;
}

// Gives `take` the last lane's value from each warp in turn.
template <typename T, typename Take>
TOKENDRAW_DEVICE void share_between_warps(T value, Take take) {
  static_assert(sizeof(T) <= sizeof(Shared::per_warp[0]));
  if (lane_index() == kWarpSize - 1) memcpy(shared().per_warp[warp_index()], &value, sizeof value);
  sync_block();
  TOKENDRAW_UNROLL
  for (std::uint32_t warp = 0; warp < kWarps; ++warp) {
    memcpy(static_cast<void*>(&value), shared().per_warp[warp], sizeof value);
    take(warp, value);
  }
  sync_block();
}

template <typename T, typename Combine>
TOKENDRAW_DEVICE T reduce(T value, Combine combine) {
  share_between_warps(reduce_lanes<kWarpSize>(value, combine), [&](std::uint32_t warp, T part) {
    value = warp == 0 ? part : combine(value, part);
  });
  return value;
}

template <typename T>
TOKENDRAW_DEVICE T sum(T value) {
  return reduce(value, Plus{});
}

template <typename T>
TOKENDRAW_DEVICE T least(T value) {
  return reduce(value, [](T left, T right) { return lesser(left, right); });
}

// Each thread gets the sum up to and including its own value.
TOKENDRAW_DEVICE std::uint64_t running_sum(std::uint64_t value) {
  TOKENDRAW_UNROLL
  for (std::uint32_t step = 1; step < kWarpSize; step *= 2) {
    const std::uint64_t earlier = shuffle(value, (lane_index() - step) % kWarpSize);
    if (lane_index() >= step) value += earlier;
  }
  share_between_warps(value, [&](std::uint32_t warp, std::uint64_t part) {
    if (warp < warp_index()) value += part;
  });
  return value;
}

}  // namespace tokendraw::cuda
