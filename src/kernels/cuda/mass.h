// Weights, exp((logit - max) / temperature), and their sums.
#pragma once

#include "kernels/cuda/row.h"

namespace tokendraw::cuda {

// Twice log2(e) / temperature, clamped so that it never makes 0 * infinity.
TOKENDRAW_DEVICE float twice_scale(double temperature) {
  return static_cast<float>(fmin(fmax(2 * kernels::kLog2E / temperature, 0x1p-149), 0x1p127));
}

// The difference is halved so that it cannot overflow.
TOKENDRAW_DEVICE float log2_weight(float logit, float max, float twice_scale) {
  return (0.5f * logit - 0.5f * max) * twice_scale;
}

// A mass is a weight in fixed point, so that no sum depends on the order of its terms.
class Weights {
 public:
  TOKENDRAW_DEVICE Weights(const Row& row, double temperature)
      : max_(row.max),
        twice_scale_(twice_scale(temperature)),
        unit_(static_cast<float>(std::uint64_t{1} << (62 - bit_width(row.size)))) {}

  TOKENDRAW_DEVICE float log2(float logit) const { return log2_weight(logit, max_, twice_scale_); }
  TOKENDRAW_DEVICE float weight(float logit) const { return exp2f(log2(logit)); }

  TOKENDRAW_DEVICE std::uint64_t mass(float logit, float copies = 1) const {
    return to_unsigned(weight(logit) * copies * unit_);
  }
  TOKENDRAW_DEVICE double to_weight(std::uint64_t mass) const {
    return static_cast<double>(mass) / unit_;
  }

 private:
  float max_;
  float twice_scale_;
  float unit_;
};

TOKENDRAW_DEVICE std::uint64_t mass_reaching(const Row& row, const Weights& weights, float floor) {
  std::uint64_t mass = 0;
  for_each_token<Fetch::ahead>(row, floor,
                               [&](std::uint32_t, float logit) { mass += weights.mass(logit); });
  return sum(mass);
}

TOKENDRAW_DEVICE std::uint32_t count_reaching(const Row& row, float floor) {
  std::uint32_t count = 0;
  for_each_token(row, floor, [&](std::uint32_t, float) { ++count; });
  return sum(count);
}

// The whole row's mass, from the sums of a scan at the same temperature.
TOKENDRAW_DEVICE std::uint64_t mass_of_tiles(const Row& row, const Weights& weights) {
  std::uint64_t mass = 0;
  for (std::uint32_t tile = thread_index(); tile < row.tiles; tile += kThreads) {
    mass += weights.mass(row.maxima[tile], row.sums()[tile]);
  }
  return sum(mass);
}

// The sum of the weights that reach `floor`. If the row has sums, they must be at this temperature.
TOKENDRAW_DEVICE double total_weight(const Row& row, float floor, double temperature) {
  const Weights weights(row, temperature);
  return weights.to_weight(floor == kNoFloor && row.sum_scale > 0 && !row.is_narrowed
                               ? mass_of_tiles(row, weights)
                               : mass_reaching(row, weights, floor));
}

}  // namespace tokendraw::cuda
