// The arithmetic on single logits that every back end shares.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/noise.h"
#include "params/filter_table.h"
#include "tokendraw/sampler.h"

namespace tokendraw::kernels {

inline constexpr float kInfinity = HUGE_VALF;
inline constexpr double kLog2E = 1.4426950408889634;

// The floor that keeps every token but those at -infinity.
inline constexpr float kNoFloor = -FLT_MAX;

TOKENDRAW_HOST_DEVICE inline float float_from_bits(std::uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

TOKENDRAW_HOST_DEVICE inline float widen_float16(std::uint32_t bits) {
  const std::uint32_t magnitude = bits & 0x7fff;
  const float value =
      magnitude < 0x400
          ? static_cast<float>(magnitude) * 0x1p-24f
          : float_from_bits((magnitude << 13) + ((magnitude >= 0x7c00 ? 224u : 112u) << 23));
  return bits & 0x8000 ? -value : value;
}

TOKENDRAW_HOST_DEVICE inline float read_logit(const void* row, DType dtype, std::size_t token) {
  if (dtype == DType::float32) return static_cast<const float*>(row)[token];
  const std::uint32_t bits = static_cast<const std::uint16_t*>(row)[token];
  return dtype == DType::bfloat16 ? float_from_bits(bits << 16) : widen_float16(bits);
}

TOKENDRAW_HOST_DEVICE inline bool is_allowed(const std::uint32_t* mask, std::size_t token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

TOKENDRAW_HOST_DEVICE inline bool is_valid(const TokenEdit& edit, std::size_t vocab_size) {
  return static_cast<std::size_t>(edit.token) < vocab_size && edit.repetition > 0 &&
         edit.repetition < kInfinity && edit.offset < kInfinity;
}

TOKENDRAW_HOST_DEVICE inline float apply_edit(const TokenEdit& edit, float logit) {
  return (logit >= 0 ? logit / edit.repetition : logit * edit.repetition) + edit.offset;
}

// apply_edit() for a repetition of at least 1, which needs no branch on the logit's sign.
TOKENDRAW_HOST_DEVICE inline float apply_penalty(float repetition, float offset, float logit) {
  const float quotient = logit / repetition, product = logit * repetition;
  return (product < quotient ? product : quotient) + (offset < 0 ? offset : 0);
}

// A row's log-softmax. Subtracting in two steps lets the likeliest tokens keep their digits.
struct Shift {
  float max = 0;
  float log_total = 0;

  TOKENDRAW_HOST_DEVICE float operator()(float logit) const { return logit - max - log_total; }
};

// The log of a token's weight. Subtracting first keeps the smallest temperature from overflowing.
TOKENDRAW_HOST_DEVICE inline double log_weight(float logit, float max, double temperature) {
  return (static_cast<double>(logit) - max) / temperature;
}

// The token with the highest score wins a draw.
TOKENDRAW_HOST_DEVICE inline double race_score(double log_weight, double exponential) {
  return log_weight - log(exponential);
}

// The least float that reaches `value`, and is not -infinity.
TOKENDRAW_HOST_DEVICE inline float float_at_least(double value) {
  const double exact = fmax(value, static_cast<double>(kNoFloor));
  const auto rounded = static_cast<float>(exact);
  return rounded < exact ? nextafterf(rounded, kInfinity) : rounded;
}

// The least logit that min-p keeps.
TOKENDRAW_HOST_DEVICE inline float min_p_floor(float max, double temperature, double min_p) {
  return min_p == 0 ? kNoFloor : float_at_least(max + temperature * log(min_p));
}

// How far below the maximum top-n-sigma reaches. The slack keeps a logit that lies exactly there,
// as the lower of two does at n = 2, however sigma was rounded.
TOKENDRAW_HOST_DEVICE inline double sigma_reach(double n, double sigma) {
  return n * sigma * (1 + 0x1p-36);
}

// Whether the draw with this noise key excludes the top choices.
TOKENDRAW_HOST_DEVICE inline bool xtc_fires(const Filters& filters, std::uint64_t key) {
  return has_xtc(filters) && noise::uniform(key, noise::kXtcIndex) < filters.xtc_probability;
}

}  // namespace tokendraw::kernels
