// The softmax's denominator, summed block by block before the row's maximum is known. So the pass
// that reads the row can take it too, and the arithmetic hides the wait for memory.

#if defined(TOKENDRAW_CPU_TOTAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_TOTAL_INL_H
#undef TOKENDRAW_CPU_TOTAL_INL_H
#else
#define TOKENDRAW_CPU_TOTAL_INL_H
#endif

#include <optional>

#include "kernels/cpu/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// Sums 2^(logit * scale - offset). The offset is an integer that follows the greatest logit so far,
// so raising it scales the sum exactly, and subtracting it takes no instruction of its own.
class OnlineTotal {
 public:
  // Without a fused multiply-add, the product would be rounded before the offset is taken from it.
  static bool suits(double temperature) {
    return HWY_NATIVE_FMA && temperature > 0x1p-60 && temperature < 0x1p60;
  }

  HWY_INLINE explicit OnlineTotal(double temperature)
      : sum_(splat(0)), excess_(sum_), scale_(static_cast<float>(kLog2E / temperature)) {
    set_offset(-2 * kMaxOffset);
  }

  // Whether a block with this maximum is too light to change the total.
  HWY_INLINE bool ignores(float block_max) const { return block_max < negligible_; }

  // A NaN or +infinity among the logits leaves no total.
  template <DType kType>
  HWY_INLINE void add(const void* row, std::size_t start, float block_max) {
    if (HWY_UNLIKELY(block_max > limit_)) raise_offset(block_max);
    Vector even = splat(0), odd = even;
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < kBlockSize; i += 2 * lanes()) {
      even = add_weights(load_logits<kType>(row, start + i), even);
      odd = add_weights(load_logits<kType>(row, start + i + lanes()), odd);
    }
    add_compensated(hn::Add(even, odd), sum_, excess_);
  }

  // With the weight 1 at `max`. Nothing if that is too far from 0.
  HWY_INLINE std::optional<double> total(float max) const {
    if (!(std::abs(max * scale_) < kMaxOffset)) return std::nullopt;
    alignas(64) float sums[kMaxLanes];
    hn::Store(sum_, kFloats, sums);
    double sum = 0;
    for (std::size_t i = 0; i < lanes(); ++i) sum += sums[i];
    if (!std::isfinite(sum)) return std::nullopt;
    return std::max(1.0, sum / hn::GetLane(add_weights(splat(max), splat(0))));
  }

 private:
  // Up to here a float has digits to spare after the point, which `least_` needs.
  static constexpr float kMaxOffset = 0x1p17f;
  // How far the greatest logit may run ahead of the offset, in powers of two.
  static constexpr float kHeadroom = 8;
  // 2^30 tokens of this weight are together below a float's last digit.
  static constexpr float kNegligible = -56;

  HWY_INLINE Vector add_weights(Vector logits, Vector sum) const {
    const Vector clamped = raise_to(logits, splat(least_));
    const Vector rounded = hn::MulAdd(clamped, splat(scale_), splat(rounder_));
    const Vector fraction = hn::MulSub(clamped, splat(scale_), hn::Sub(rounded, splat(rounder_)));
    return hn::MulAdd(exp2_fraction(fraction), exp2_rounded(rounded), sum);
  }

  // A maximum that keeps a NaN in `logits`. x86's own returns its second operand then.
  static HWY_INLINE Vector raise_to(Vector logits, Vector least) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return hn::Max(least, logits);
#else
    return hn::IfThenElse(hn::Lt(logits, least), least, logits);
#endif
  }

  HWY_INLINE void raise_offset(float max) {
    const float offset = std::floor(std::min(max * scale_, kMaxOffset));
    const float drop = std::max(offset_ - offset, -127.0f);
    const Vector factor = exp2_rounded(splat(kRounder + drop));
    sum_ = hn::Mul(sum_, factor);
    excess_ = hn::Mul(excess_, factor);
    set_offset(offset);
  }

  HWY_INLINE void set_offset(float offset) {
    offset_ = offset;
    rounder_ = kRounder - offset;
    least_ = (offset - 127) / scale_;
    negligible_ = (offset + kNegligible) / scale_;
    limit_ = (offset + kHeadroom) / scale_;
  }

  Held<Floats> sum_, excess_;
  float scale_;
  float offset_ = 0;
  float rounder_ = 0;
  float least_ = 0;       // The logit whose weight is 0.
  float negligible_ = 0;  // A block that stays below this is left out.
  float limit_ = 0;       // A block that passes this raises the offset.
};

// Not inlined, or the loop below would keep its logits in registers for this rare case.
template <DType kType>
HWY_NOINLINE bool is_finite_block(const void* row, std::size_t start) {
  BlockScan scan;
  scan.max<kType, false>(row, nullptr, start);
  return scan.is_finite();
}

// As scan_blocks(), and adds the blocks to `total`. False if one that it ignores is not finite.
template <DType kType>
HWY_FLATTEN bool scan_and_sum_blocks(const void* row, std::size_t blocks, float* maxima,
                                     OnlineTotal& total) {
  OnlineTotal local = total;  // The stores to `maxima` might alias the caller's.
  for (std::size_t block = 0; block < blocks; ++block) {
    prefetch_block(row, kType, block + kBlocksAhead);
    const std::size_t start = block * kBlockSize;
    const float max = maxima[block] = BlockScan().max<kType, false>(row, nullptr, start);
    if (HWY_LIKELY(!local.ignores(max))) {
      local.add<kType>(row, start, max);
    } else if (!is_finite_block<kType>(row, start)) {
      return false;
    }
  }
  total = local;
  return true;
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
