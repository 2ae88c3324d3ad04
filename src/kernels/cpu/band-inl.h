// Top-n-sigma, typical-p and XTC: see kernels/band_math.h. They narrow the row itself, so the draw
// and the reports need not know of them.

#if defined(TOKENDRAW_CPU_BAND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_BAND_INL_H
#undef TOKENDRAW_CPU_BAND_INL_H
#else
#define TOKENDRAW_CPU_BAND_INL_H
#endif

#include "kernels/cpu/draw-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

using Doubles = hn::CappedTag<double, kMaxLanes / 2>;
using Wide = hn::Vec<Doubles>;

inline constexpr Doubles kDoubles;

HWY_INLINE Wide wide(double value) { return hn::Set(kDoubles, value); }

// exp(d / temperature) for d <= 0, to 1e-11, and 0 below 2^-1022.5.
class WideWeights {
 public:
  explicit WideWeights(double temperature) : scale_(log2_scale(temperature)) {}

  HWY_INLINE Wide operator()(Wide offsets) const {
    const Wide exponent = hn::Max(hn::Mul(offsets, wide(scale_)), wide(-1023));
    const Wide rounder = wide(0x1.8p52 + 1023);  // As in Weights.
    const Wide rounded = hn::Add(exponent, rounder);
    const Wide rest = hn::Mul(hn::Sub(exponent, hn::Sub(rounded, rounder)), wide(1 / kLog2E));
    // Taylor's series.
    Wide power = hn::MulAdd(wide(1.0 / 362880), rest, wide(1.0 / 40320));
    power = hn::MulAdd(power, rest, wide(1.0 / 5040));
    power = hn::MulAdd(power, rest, wide(1.0 / 720));
    power = hn::MulAdd(power, rest, wide(1.0 / 120));
    power = hn::MulAdd(power, rest, wide(1.0 / 24));
    power = hn::MulAdd(power, rest, wide(1.0 / 6));
    power = hn::MulAdd(power, rest, wide(0.5));
    power = hn::MulAdd(power, rest, wide(1));
    power = hn::MulAdd(power, rest, wide(1));
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Doubles>(), rounded);
    return hn::Mul(power, hn::BitCast(kDoubles, hn::ShiftLeft<52>(bits)));
  }

 private:
  double scale_;
};

struct WideUnitWeights {
  HWY_INLINE Wide operator()(Wide) const { return wide(1); }
};

// Adds up the Moments of the logits in a band.
template <typename Weigh>
class MomentSums {
 public:
  HWY_INLINE MomentSums(float max, Band band, Weigh weigh)
      : max_(max), band_(band), weigh_(weigh) {}

  // `logits` is followed by a vector of -infinity, or is a whole block.
  HWY_INLINE void add(std::span<const float> logits) {
    const std::size_t half = hn::Lanes(kDoubles);
    for (std::size_t i = 0; i < logits.size(); i += 2 * half) {
      add_half(logits.data() + i, lower_);
      add_half(logits.data() + i + half, upper_);
    }
  }

  HWY_INLINE Moments moments() const {
    const auto sum = [](Wide lower, Wide upper) HWY_ATTR {
      return hn::GetLane(hn::SumOfLanes(kDoubles, hn::Add(lower, upper)));
    };
    return {sum(lower_.total, upper_.total), sum(lower_.first, upper_.first),
            sum(lower_.second, upper_.second)};
  }

 private:
  struct Sums {
    HWY_INLINE Sums() : total(wide(0)), first(total), second(total) {}
    Held<Doubles> total, first, second;
  };

  HWY_INLINE void add_half(const float* values, Sums& sums) const {
    const Wide logits = hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<float, Doubles>(), values));
    const auto counts =
        hn::And(hn::Ge(logits, wide(band_.floor)), hn::Le(logits, wide(band_.ceiling)));
    const Wide offsets = hn::IfThenElseZero(counts, hn::Sub(logits, wide(max_)));
    const Wide weights = weigh_(offsets);
    const Wide products = hn::Mul(weights, offsets);
    sums.total = hn::Add(sums.total, hn::IfThenElseZero(counts, weights));
    sums.first = hn::Add(sums.first, products);
    sums.second = hn::MulAdd(products, offsets, sums.second);
  }

  Sums lower_, upper_;
  float max_;
  Band band_;
  Weigh weigh_;
};

// Of the row's tokens that reach `floor`.
template <typename Weigh>
HWY_INLINE Moments moments(Row& row, float floor, Weigh weigh, Scratch& scratch) {
  MomentSums sums(row.max(), {floor}, weigh);
  if (floor > kNoFloor) {
    // An earlier filter leaves few tokens in each block, and a weight costs more than a copy.
    sums.add(collect(row, floor, scratch));
  } else {
    for (const std::int32_t block : row.blocks_reaching(floor)) {
      sums.add({row.open(block), kBlockSize});
    }
  }
  return sums.moments();
}

// Keeps, in place, the values for which `stays(values)` is true.
template <typename Stays>
HWY_INLINE std::span<float> keep_if(std::span<float> values, Stays stays) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < values.size(); i += lanes()) {
    const Vector some = load(values.data() + i);
    const Mask is_real = hn::Ge(some, splat(kNoFloor));
    count += append(kFloats, some, hn::And(is_real, stays(some)), values.data() + count);
  }
  hn::StoreU(splat(-kInfinity), kFloats, values.data() + count);
  return values.first(count);
}

// The narrowest band around the mean logit that holds `typical_p` of the mass that reaches `floor`.
// This is a quickselect by mass, in the order of distance from that mean.
inline Band typical_band(Row& row, float floor, const Filters& filters, Scratch& scratch) {
  const WideWeights weights(filters.temperature);
  const Moments sums = moments(row, floor, weights, scratch);
  const double mean = sums.mean_logit(row.max());
  floor = std::max(floor, typical_bound(row.max(), row.size(), sums, filters));
  std::span<float> values = collect(row, floor, scratch);

  Band narrowest;
  double budget = filters.typical_p * sums.total;
  for (std::uint64_t round = 0; !values.empty(); ++round) {
    const float pivot =
        choose_pivot(values, round, [&](float logit) { return std::abs(logit - mean); });
    const Band band = band_around(mean, pivot);
    MomentSums inside(row.max(), band, weights);
    inside.add(values);
    const double mass = inside.moments().total;
    if (mass >= budget) {
      narrowest = band;
      values = keep_if(values, [&](Vector some) HWY_ATTR {
        return hn::AndNot(hn::Eq(some, splat(pivot)), in_band(some, band));
      });
    } else {
      budget -= mass;
      values = keep_if(values, [&](Vector some) HWY_ATTR { return hn::Not(in_band(some, band)); });
    }
  }
  return {std::max(floor, narrowest.floor), narrowest.ceiling};
}

// +infinity if no logit reaches `floor`.
inline float least_reaching(Row& row, float floor) {
  Vector least = splat(kInfinity);
  for (const std::int32_t block : row.blocks_reaching(floor)) {
    const float* logits = row.open(block);
    for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
      const Vector some = load(logits + i);
      least = hn::IfThenElse(hn::Ge(some, splat(floor)), hn::Min(least, some), least);
    }
  }
  return hn::GetLane(hn::MinOfLanes(kFloats, least));
}

// The greatest logit that XTC keeps, of those that reach `floor`.
inline float xtc_ceiling(Row& row, float floor, const Filters& filters, Scratch& scratch) {
  const auto least_above_threshold = [&](double total) HWY_ATTR {
    return least_reaching(row, std::max(floor, xtc_floor(row.max(), total, filters)));
  };
  // The total is at least 1, which in a peaked row already leaves the likeliest token alone.
  if (least_above_threshold(1) == row.max()) return kInfinity;
  return least_above_threshold(
      moments(row, floor, WideWeights(filters.temperature), scratch).total);
}

// Applies the three, with whichever other filters come before them, and returns those that are
// still to be applied.
HWY_NOINLINE inline Filters narrow(Row& row, const Filters& filters, std::uint64_t key,
                                   Scratch& scratch) {
  if (has_top_n_sigma(filters)) {
    const Moments sums = moments(row, kNoFloor, WideUnitWeights{}, scratch);
    row.keep({sigma_floor(row.max(), sums, filters.top_n_sigma)});
  }
  const bool excludes_top = xtc_fires(filters, key);
  if (!has_typical_p(filters) && !excludes_top) return filters;

  Band band{FilteredRow(row, filters, scratch).floor()};
  if (has_typical_p(filters)) {
    band = typical_band(row, band.floor, filters, scratch);
    row.keep(band);
  }
  if (excludes_top) row.keep({band.floor, xtc_ceiling(row, band.floor, filters, scratch)});
  return {.temperature = filters.temperature};
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
