// Bounds on the mass of a row's tokens that reach a floor, narrowed only as far as a draw needs.

#if defined(TOKENDRAW_CPU_BOUNDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_BOUNDS_INL_H
#undef TOKENDRAW_CPU_BOUNDS_INL_H
#else
#define TOKENDRAW_CPU_BOUNDS_INL_H
#endif

#include "kernels/cpu/mass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// Blocks are opened from the heaviest down, and only the first few are weighed exactly.
class TotalBounds {
 public:
  // The caller has weighed the blocks whose maximum reaches `opened`, and found `mass`.
  TotalBounds(Row& row, double temperature, float floor, float opened, double mass,
              Scratch& scratch)
      : row_(row),
        temperature_(temperature),
        floor_(floor),
        scratch_(scratch),
        unopened_below_(opened),
        exact_(mass),
        least_(mass) {}

  double least() const { return least_; }
  double most() const { return most_; }

  // False if the bounds have met.
  bool refine() {
    if (least_ == most_) return false;
    if (unopened_below_ <= floor_ || (floor_ == kNoFloor && row_.knows_total(temperature_))) {
      least_ = most_ = rough_ == 0 && unopened_below_ <= floor_
                           ? exact_
                           : total_mass(row_, temperature_, floor_, scratch_);
      return true;
    }
    const RoughWeights rough(row_.max(), temperature_);
    const float lightest = std::max(floor_, rough.floor());
    if (most_ < HUGE_VAL) open_more(rough, lightest);
    // Each block that is still unopened holds from 1 to 128 times the weight of its maximum.
    const double peaks = masses({unopened_maxima(), row_.blocks()}, rough, lightest, lightest).low;
    least_ = exact_ + RoughWeights::kLeast * (rough_ + (row_.has_exact_maxima() ? peaks : 0));
    most_ = exact_ + RoughWeights::kMost * (rough_ + kBlockSize * peaks);
    return true;
  }

 private:
  void open_more(const RoughWeights& rough, float lightest) {
    constexpr double kLeastWeights[] = {0x1p-8, 0x1p-14, 0x1p-20, 0};
    float next = kInfinity;
    while (next >= unopened_below_) {
      next = std::max(floor_, min_p_floor(row_.max(), temperature_, kLeastWeights[stage_++]));
    }
    const std::span<const std::int32_t> blocks = row_.list_blocks(unopened_maxima(), next);
    unopened_below_ = next;
    if (blocks.size() <= kFewBlocks) {
      exact_ += masses(row_, blocks, Weights(row_.max(), temperature_), floor_, floor_).low;
    } else {
      rough_ += masses(row_, blocks, rough, lightest, lightest).low;
    }
  }

  // The row's maxima, with -infinity for the blocks that have been counted.
  const float* unopened_maxima() {
    float* maxima = scratch_.values.data();
    const Vector limit = splat(unopened_below_);
    for (std::size_t i = 0; i < row_.blocks(); i += lanes()) {
      const Vector some = load(row_.maxima() + i);
      hn::Store(hn::IfThenElse(hn::Lt(some, limit), some, splat(-kInfinity)), kFloats, maxima + i);
    }
    return maxima;
  }

  static constexpr std::size_t kFewBlocks = 48;

  Row& row_;
  double temperature_;
  float floor_;
  Scratch& scratch_;
  float unopened_below_;
  int stage_ = 0;
  double exact_, rough_ = 0;  // The opened blocks' mass, in two parts.
  double least_, most_ = HUGE_VAL;
};

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
