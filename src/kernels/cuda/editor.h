// A row's edits, applied in registers each time a logit is read. No edited row is ever written out.
#pragma once

#include "kernels/cuda/strip.h"
#include "kernels/penalty_math.h"

namespace tokendraw::cuda {

// In the order that they apply, and each pointer null if it is off.
struct Editor {
  Shift shift;  // For beams.
  const std::uint32_t* mask = nullptr;
  const float* bias = nullptr;

  std::uint32_t* patched = nullptr;  // The tokens that have TokenEdits, as a mask.
  float* patches = nullptr;  // By id: the logit of such a token after them. The rest is unset.

  const std::uint32_t* prompt = nullptr;
  const std::int32_t* counts = nullptr;
  const TokenId* drafted = nullptr;  // Output that `counts` does not hold yet.
  std::uint32_t drafted_count = 0;
  bool has_penalties = false;
  float repetition = 1;
  double presence = 0;
  double frequency = 0;

  // What stays NaN or +infinity here does so through every later edit, and fails the row.
  TOKENDRAW_DEVICE float shift_and_mask(float logit, bool is_allowed) const {
    return is_allowed || !(logit < kInfinity) ? shift(logit) : -kInfinity;
  }

  TOKENDRAW_DEVICE float before_patch(std::uint32_t token, float logit) const {
    logit = shift_and_mask(logit, !mask || kernels::is_allowed(mask, token));
    return bias ? logit + bias[token] : logit;
  }

  // From the logit that before_patch gave.
  TOKENDRAW_DEVICE float patch_and_penalize(std::uint32_t token, float logit) const {
    if (patched && kernels::is_allowed(patched, token)) logit = patches[token];
    if (!has_penalties) return logit;
    std::uint32_t count = counts && counts[token] > 0 ? counts[token] : 0;
    TOKENDRAW_NO_UNROLL
    for (std::uint32_t i = 0; i < drafted_count; ++i) {
      count += static_cast<std::uint32_t>(drafted[i]) == token;
    }
    if (count == 0 && !(prompt && kernels::is_allowed(prompt, token))) return logit;
    return kernels::apply_edit({0, repetition, kernels::penalty_offset(presence, frequency, count)},
                               logit);
  }

  // The tokens of a strip that patch_and_penalize may change.
  TOKENDRAW_DEVICE std::uint32_t touched(StripPlace place, std::uint32_t size) const {
    std::uint32_t bits = patched ? load_bits(patched, size, place) : 0;
    if (prompt) bits |= load_bits(prompt, size, place);
    if (counts) {
      std::int32_t numbers[Strip::kSize];
      load_numbers(counts, size, place, 0, numbers);
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; ++i) bits |= std::uint32_t{numbers[i] > 0} << i;
    }
    TOKENDRAW_NO_UNROLL
    for (std::uint32_t i = 0; i < drafted_count; ++i) bits |= place.bit(drafted[i]);
    return bits;
  }

  TOKENDRAW_DEVICE void edit(Strip& strip, std::uint32_t size) const {
    const std::uint32_t allowed = mask ? load_bits(mask, size, strip) : ~0u;
    std::uint32_t pending = touched(strip, size);
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
      strip.logits[i] = shift_and_mask(strip.logits[i], (allowed >> i & 1) != 0);
    }
    if (bias) {
      float numbers[Strip::kSize];
      load_numbers(bias, size, strip, 0.0f, numbers);
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; ++i) strip.logits[i] += numbers[i];
    }
    // Few tokens are touched, so they go one by one. Registers cannot be indexed, hence the loops.
    while (pending != 0) {
      const std::uint32_t next = bit_width(pending) - 1;
      pending ^= 1u << next;
      if (strip.token(next) >= size) continue;
      float logit = 0;
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; ++i) logit = i == next ? strip.logits[i] : logit;
      logit = patch_and_penalize(strip.token(next), logit);
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
        strip.logits[i] = i == next ? logit : strip.logits[i];
      }
    }
  }
};

}  // namespace tokendraw::cuda
