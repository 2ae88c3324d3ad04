// Floors for top-k and top-p, and the best tokens in order.
#pragma once

#include "kernels/cuda/mass.h"

namespace tokendraw::cuda {

// An integer with the order of the float. Adding 0 makes -0 equal to 0.
TOKENDRAW_DEVICE std::uint32_t to_key(float value) {
  value += 0.0f;
  std::uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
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

// Counts the tokens that reach `floor`. If that is at most kThreads, they are all in Shared::logits
// and Shared::tokens, in no fixed order.
TOKENDRAW_DEVICE std::uint32_t gather(const Row& row, float floor) {
  Shared& memory = shared();
  if (thread_index() == 0) memory.count = 0;
  bool is_full = false;
  for_each_token(row, floor, [&](std::uint32_t token, float logit) {
    if (is_full) return;
    const std::uint32_t place = atomic_add(memory.count, 1);
    is_full = place >= kThreads;
    if (is_full) return;
    memory.logits[place] = logit;
    memory.tokens[place] = static_cast<TokenId>(token);
  });
  const std::uint32_t count = lesser(memory.count, kThreads + 1);
  sync_block();
  return count;
}

TOKENDRAW_DEVICE bool precedes(float logit, TokenId token, float other_logit, TokenId other_token) {
  return logit > other_logit || (logit == other_logit && token < other_token);
}

// A bitonic sort whose every exchange points the same way, so it needs no padding.
TOKENDRAW_DEVICE void sort(TokenId* tokens, float* logits, std::uint32_t count) {
  for (std::uint32_t size = 2; size / 2 < count; size *= 2) {
    for (std::uint32_t step = size / 2; step > 0; step /= 2) {
      for (std::uint32_t i = thread_index(); i < count; i += kThreads) {
        const std::uint32_t other = i ^ (step == size / 2 ? size - 1 : step);
        if (other < i || other >= count) continue;
        const float logit = logits[i];
        const TokenId token = tokens[i];
        if (precedes(logit, token, logits[other], tokens[other])) continue;
        logits[i] = logits[other], tokens[i] = tokens[other];
        logits[other] = logit, tokens[other] = token;
      }
      sync_block();
    }
  }
}

// Writes the best tokens that reach `floor` in order, at most `wanted`, and returns how many.
TOKENDRAW_DEVICE std::uint32_t top_tokens(const Row& row, float floor, std::uint32_t wanted,
                                          TokenId* tokens, float* logits) {
  if (wanted == 0) return 0;
  Shared& memory = shared();
  floor = top_k_bound(row, wanted, floor);
  std::uint32_t count = wanted <= kThreads ? gather(row, floor) : kThreads + 1;
  if (count <= kThreads) {
    if (thread_index() < count) {
      const float logit = memory.logits[thread_index()];
      const TokenId token = memory.tokens[thread_index()];
      std::uint32_t place = 0;
      for (std::uint32_t i = 0; i < count; ++i) {
        place += precedes(memory.logits[i], memory.tokens[i], logit, token);
      }
      if (place < wanted) tokens[place] = token, logits[place] = logit;
    }
    sync_block();
    return lesser(count, wanted);
  }

  // Any number of tokens may tie at the floor. A second select finds the last id that fits.
  floor = top_k_floor(row, wanted, floor);
  const std::uint32_t ties_wanted = wanted - count_reaching(row, just_above(floor));
  const std::uint32_t last_tie =
      ~select(~(row.size - 1), ~0u, ties_wanted, 0, [&](std::uint32_t, auto add) {
        for_each_token(row, floor, [&](std::uint32_t token, float logit) {
          if (logit == floor) add(~token, 1);
        });
      });
  if (thread_index() == 0) memory.count = 0;
  for_each_token(row, floor, [&](std::uint32_t token, float logit) {
    if (logit == floor && token > last_tie) return;
    const std::uint32_t place = atomic_add(memory.count, 1);
    if (place < wanted) tokens[place] = static_cast<TokenId>(token), logits[place] = logit;
  });
  count = lesser(memory.count, wanted);
  sync_block();
  sort(tokens, logits, count);
  return count;
}

}  // namespace tokendraw::cuda
