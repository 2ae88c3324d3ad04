// Rejection sampling of a draft token, shared by every back end. p is the target's probability, q
// the draft's, and `scale` the sum of p over the sum of q.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/noise.h"

namespace tokendraw::rejection {

// Probabilities that went through bfloat16 are off by up to 0.4% each. Rows are renormalised.
inline constexpr double kSumTolerance = 0.02;

// No draw reads these indexes of the noise. A drafter with the same seed drew its token from the
// same key, and a test that depended on that token's noise would bias the result.
inline constexpr std::uint64_t kAcceptanceIndex = std::uint64_t{1} << 62;
inline constexpr std::uint64_t kResidualIndex = kAcceptanceIndex + 1;

TOKENDRAW_HOST_DEVICE inline bool rejects(std::uint64_t key, float p, float q, double scale) {
  return noise::uniform(key, kAcceptanceIndex) * scale * q >= p;
}

TOKENDRAW_HOST_DEVICE inline double excess(float p, float q, double scale) {
  const double difference = p - scale * q;
  return difference > 0 ? difference : 0;
}

}  // namespace tokendraw::rejection
