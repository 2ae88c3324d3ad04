// Floors for top-k and top-p.
#pragma once

#include "kernels/cuda/mass.h"

namespace tokendraw::cuda {

// An integer with the order of the float. Adding 0 makes -0 equal to 0.
TOKENDRAW_DEVICE std::uint32_t to_key(float value) {
  const std::uint32_t bits = to_bits(value + 0.0f);
  return bits >> 31 ? ~bits : bits | 0x80000000;
}

TOKENDRAW_DEVICE float from_key(std::uint32_t key) {
  return kernels::float_from_bits(key >> 31 ? key & 0x7fffffff : ~key);
}

// A radix select by mass: the greatest key from `low` to `high` that `budget` of mass reaches, or
// `low` if there is too little. It may return a lower key that lets in up to `slack` more.
// `visit(low, add)` calls add(key, mass) for at least the keys that reach `low`.
template <typename Visit>
TOKENDRAW_DEVICE std::uint32_t select(std::uint32_t low, std::uint32_t high, std::uint64_t budget,
                                      std::uint64_t slack, Visit visit) {
  Shared& memory = shared();
  const std::uint32_t own = thread_index();
  const int bits_per_pass = bit_width(kThreads - 1);
  for (int settled = 0; settled < 32 && low < high; settled += bits_per_pass) {
    const int width = bit_width(high - low);
    const int shift = width > bits_per_pass ? width - bits_per_pass : 0;
    memory.bucket_low[own] = memory.bucket_high[own] = 0;
    if (own == 0) memory.chosen_bucket = kThreads;
    sync_block();
    visit(low, [&](std::uint32_t key, std::uint64_t mass) {
      if (key < low || key > high) return;
      // In two halves, because a 64-bit atomic on shared memory is a loop of retries.
      const std::uint32_t bucket = (high - key) >> shift;
      const auto small = static_cast<std::uint32_t>(mass);
      const bool carries = atomic_add(memory.bucket_low[bucket], small) > ~small;
      const std::uint32_t large = static_cast<std::uint32_t>(mass >> 32) + carries;
      if (large > 0) atomic_add(memory.bucket_high[bucket], large);
    });
    sync_block();

    const std::uint64_t mass =
        std::uint64_t{memory.bucket_high[own]} << 32 | memory.bucket_low[own];
    const std::uint64_t before = running_sum(mass) - mass;
    if (before < budget && before + mass >= budget) {
      memory.chosen_bucket = own;
      memory.chosen_mass = mass;
      memory.mass_before = before;
    }
    sync_block();
    const std::uint32_t bucket = memory.chosen_bucket;
    bool is_done = bucket == kThreads;
    if (!is_done) {
      high -= bucket << shift;
      low = high - lesser(high - low, (1u << shift) - 1);
      budget -= memory.mass_before;
      is_done = memory.chosen_mass <= slack;
    }
    sync_block();
    if (is_done) break;
  }
  return low;
}

// The least logit that has under `budget` of mass strictly above it, among those that reach
// `floor`.
template <typename Weigh>
TOKENDRAW_DEVICE float select_logit(const Row& row, float floor, std::uint64_t budget,
                                    Weigh weigh) {
  const auto visit = [&](std::uint32_t low, auto add) {
    for_each_token(row, from_key(low),
                   [&](std::uint32_t, float logit) { add(to_key(logit), weigh(logit)); });
  };
  return from_key(select(to_key(floor), to_key(row.max), budget, 0, visit));
}

// The k-th greatest logit, or `floor` if that is higher.
TOKENDRAW_DEVICE float top_k_floor(const Row& row, std::uint32_t k, float floor) {
  return select_logit(row, floor, k, [](float) { return std::uint64_t{1}; });
}

// No higher than top_k_floor, and from the maxima alone: if k tiles reach a logit, k tokens do.
TOKENDRAW_DEVICE float top_k_bound(const Row& row, std::uint32_t k, float floor) {
  if (k > row.tiles) return floor;
  const auto visit = [&](std::uint32_t, auto add) {
    for (std::uint32_t tile = thread_index(); tile < row.tiles; tile += kThreads) {
      add(to_key(row.maxima[tile]), 1);
    }
  };
  // A narrow range takes one pass. It starts below every maximum, to tell when tiles are too few.
  const std::uint32_t low = to_key(fmaxf(floor, row.least_maximum)) - 1;
  const std::uint32_t key = select(low, to_key(row.max), k, kThreads / 16, visit);
  return key == low ? floor : fmaxf(floor, from_key(key));
}

}  // namespace tokendraw::cuda
