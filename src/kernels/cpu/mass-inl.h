// Weights, exp((logit - max) / temperature), and their sums.

#if defined(TOKENDRAW_CPU_MASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_MASS_INL_H
#undef TOKENDRAW_CPU_MASS_INL_H
#else
#define TOKENDRAW_CPU_MASS_INL_H
#endif

#include "kernels/cpu/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

class Weights {
 public:
  Weights(float max, double temperature)
      : half_max_(0.5f * max),
        twice_scale_(static_cast<float>(
            std::clamp<double>(2 * kLog2E / temperature, FLT_TRUE_MIN, FLT_MAX))) {}

  // The difference is halved so that it cannot overflow. The scale is clamped so that the
  // product is never 0 times infinity.
  HWY_INLINE Vector log2(Vector logits) const {
    return hn::Mul(hn::MulSub(logits, splat(0.5f), splat(half_max_)), splat(twice_scale_));
  }

  // Exactly 1 at the maximum, and 0 below 2^-126.5. The polynomial's relative error is under 1e-7.
  HWY_INLINE Vector operator()(Vector logits) const {
    const Vector exponent = hn::Max(log2(logits), splat(-127));
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with the exponent's
    // bias.
    const Vector rounder = splat(0x1.8p23f + 127);
    const Vector rounded = hn::Add(exponent, rounder);
    const Vector fraction = hn::Sub(exponent, hn::Sub(rounded, rounder));
    Vector power = hn::MulAdd(splat(0.00132647272f), fraction, splat(0.00967151281f));
    power = hn::MulAdd(power, fraction, splat(0.0555073374f));
    power = hn::MulAdd(power, fraction, splat(0.240222421f));
    power = hn::MulAdd(power, fraction, splat(0.693146978f));
    power = hn::MulAdd(power, fraction, splat(1));
    return hn::Mul(power, hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded))));
  }

 private:
  float half_max_;
  float twice_scale_;
};

// Gives every token the weight 1, so that a mass is a count.
struct UnitWeights {
  HWY_INLINE Vector operator()(Vector) const { return splat(1); }
};

// Kahan's sum. In a plain float sum, a long tail of small weights would vanish beside the first.
HWY_INLINE void add_compensated(Vector term, Vector& sum, Vector& excess) {
  const Vector corrected = hn::Sub(term, excess);
  const Vector next = hn::Add(sum, corrected);
  excess = hn::Sub(hn::Sub(next, sum), corrected);
  sum = next;
}

// The mass of the logits that reach each of two floors.
struct Masses {
  double low = 0;
  double high = 0;
};

// Sums over `runs` runs of at most a block each; `run(i)` gives one as a span that is padded to
// whole vectors.
template <typename Weigh, typename Run>
HWY_INLINE Masses masses_of_runs(std::size_t runs, Run run, Weigh weigh, float low, float high) {
  Vector low_sum = splat(0), low_excess = low_sum, high_sum = low_sum, high_excess = low_sum;
  for (std::size_t index = 0; index < runs; ++index) {
    const auto logits = run(index);
    Vector low_part = splat(0), high_part = low_part;
    for (std::size_t i = 0; i < logits.size(); i += lanes()) {
      const Vector values = load(logits.data() + i);
      const Vector weights = weigh(values);
      low_part = hn::Add(low_part, hn::IfThenElseZero(hn::Ge(values, splat(low)), weights));
      high_part = hn::Add(high_part, hn::IfThenElseZero(hn::Ge(values, splat(high)), weights));
    }
    add_compensated(low_part, low_sum, low_excess);
    add_compensated(high_part, high_sum, high_excess);
  }
  return {lane_sum(low_sum), lane_sum(high_sum)};
}

template <typename Weigh>
HWY_INLINE Masses masses(std::span<const float> values, Weigh weigh, float low, float high) {
  const auto run = [&](std::size_t i) {
    return values.subspan(i * kBlockSize, std::min(kBlockSize, values.size() - i * kBlockSize));
  };
  return masses_of_runs(block_count(values.size()), run, weigh, low, high);
}

template <typename Weigh>
HWY_INLINE Masses masses(Row& row, std::span<const std::int32_t> blocks, Weigh weigh, float low,
                         float high) {
  const auto run = [&](std::size_t i) HWY_ATTR {
    return std::span<const float, kBlockSize>(row.open(blocks[i]), kBlockSize);
  };
  return masses_of_runs(blocks.size(), run, weigh, low, high);
}

// The mass of the row's tokens that reach `floor`.
template <typename Weigh>
double mass(Row& row, Weigh weigh, float floor) {
  return masses(row, row.blocks_reaching(floor), weigh, floor, floor).low;
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
