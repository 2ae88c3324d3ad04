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

  // Exactly 1 at the maximum, and 0 below 2^-126.5.
  HWY_INLINE Vector operator()(Vector logits) const {
    const Vector exponent = hn::Max(log2(logits), splat(-127));
    const Vector rounded = hn::Add(exponent, splat(kRounder));
    const Vector fraction = hn::Sub(exponent, hn::Sub(rounded, splat(kRounder)));
    return hn::Mul(exp2_fraction(fraction), exp2_rounded(rounded));
  }

 private:
  float half_max_;
  float twice_scale_;
};

// A float's bits are linear between powers of two, so an exponent written into them gives from 1 to
// 1.0615 times its power, in a third of the time. It is for logits that reach `floor()`.
class RoughWeights {
 public:
  // A true mass is between these multiples of the rough one, rounding included.
  static constexpr double kLeast = 0.941, kMost = 1.001;

  RoughWeights(float max, double temperature)
      : weights_(max, temperature), floor_(min_p_floor(max, temperature, 0x1p-100)) {}

  float floor() const { return floor_; }

  HWY_INLINE Vector operator()(Vector logits) const {
    // The sum's low bits are the biased exponent, with 15 of them after the point.
    const Vector sum =
        hn::MulAdd(weights_.log2(logits), splat(0x1p15f), splat(0x1p23f + 127 * 0x1p15f));
    return hn::BitCast(kFloats, hn::ShiftLeft<8>(hn::BitCast(kWords, sum)));
  }

 private:
  Weights weights_;
  float floor_;
};

// Gives every token the weight 1, so that a mass is a count.
struct UnitWeights {
  HWY_INLINE Vector operator()(Vector) const { return splat(1); }
};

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
    const std::size_t size = logits.size(), step = lanes();
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < size; i += step) {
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

// Copies the logits that reach `floor` to scratch memory.
inline std::span<float> collect(Row& row, float floor, Scratch& scratch) {
  float* values = scratch.values.data();
  std::size_t count = 0;
  for (const std::int32_t block : row.blocks_reaching(floor)) {
    const float* logits = row.open(block);
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
      const Vector some = load(logits + i);
      count += append(kFloats, some, hn::Ge(some, splat(floor)), values + count);
    }
  }
  hn::StoreU(splat(-kInfinity), kFloats, values + count);
  return {values, count};
}

// The softmax's denominator over the tokens that reach `floor`.
inline double total_mass(Row& row, double temperature, float floor, Scratch& scratch) {
  const Weights weights(row.max(), temperature);
  // A floor mostly leaves few in a block, and collecting them is quicker than weighing the rest.
  if (floor != kNoFloor) return masses(collect(row, floor, scratch), weights, floor, floor).low;
  const std::optional<double> total = row.total(temperature);
  return total ? *total : mass(row, weights, floor);
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
