// The one pass over a row's memory: the maximum of each block, and a check for NaN and +infinity.

#if defined(TOKENDRAW_CPU_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_SCAN_INL_H
#undef TOKENDRAW_CPU_SCAN_INL_H
#else
#define TOKENDRAW_CPU_SCAN_INL_H
#endif

#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

HWY_INLINE hn::Vec<Words> load_halves(const std::uint16_t* halves) {
  return hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), halves));
}

HWY_INLINE Vector load_float16(const std::uint16_t* halves) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const auto* values = reinterpret_cast<const hwy::float16_t*>(halves);
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), values));
#else
  // Where Highway emulates this conversion, it reads infinity and NaN as finite numbers.
  const auto bits = load_halves(halves);
  const auto fields = hn::ShiftRight<4>(hn::ShiftLeft<17>(bits));
  const Vector scaled = hn::Mul(hn::BitCast(kFloats, fields), splat(0x1p112f));
  const Vector special = hn::IfThenElseZero(hn::Ge(scaled, splat(0x1p16f)), splat(kInfinity));
  const Vector sign = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::ShiftRight<15>(bits)));
  return hn::Or(hn::Or(scaled, special), sign);
#endif
}

template <DType kType>
HWY_INLINE Vector load_logits(const void* row, std::size_t token) {
  if constexpr (kType == DType::float32) {
    return load(static_cast<const float*>(row) + token);
  } else {
    const std::uint16_t* halves = static_cast<const std::uint16_t*>(row) + token;
    if constexpr (kType == DType::float16) return load_float16(halves);
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(load_halves(halves)));
  }
}

// The mask's bits for the vector that starts at `token`.
HWY_INLINE Mask load_allowed(const std::uint32_t* mask, std::size_t token) {
  // A scalable vector may have fewer lanes than a byte has bits.
  if constexpr (!HWY_HAVE_SCALABLE && hn::MaxLanes(kFloats) >= 8) {
    return hn::LoadMaskBits(kFloats, reinterpret_cast<const std::uint8_t*>(mask) + token / 8);
  } else {
    alignas(64) static constexpr std::uint32_t kLaneBits[kMaxLanes] = {
        1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    const auto word = hn::Set(kWords, mask[token / 32] >> token % 32);
    return hn::RebindMask(kFloats, hn::TestBit(word, hn::Load(kWords, kLaneBits)));
  }
}

// A prefetch never faults, so the block may lie past the row's end.
HWY_INLINE void prefetch_block(const void* row, DType dtype, std::size_t block) {
  const std::size_t bytes = kBlockSize * (dtype == DType::float32 ? 4 : 2);
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(row) + block * bytes;
  HWY_UNROLL(8)
  for (std::size_t i = 0; i < bytes; i += 64) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(start + i));  // NOLINT(performance-no-int-to-ptr)
  }
}

// How far to prefetch. With masks, the work on one block fills the processor's out-of-order window,
// so the next block's loads would start too late. The plain scan is quicker without prefetches.
inline constexpr std::size_t kBlocksAhead = 6;

// Takes the maximum of one whole block after another, and watches every logit, masked or not.
class BlockScan {
 public:
  HWY_INLINE BlockScan() : sum0_(splat(0)), sum1_(sum0_), sum2_(sum0_), sum3_(sum0_) {}

  template <DType kType, bool kMasked>
  HWY_INLINE float max(const void* row, const std::uint32_t* mask, std::size_t start) {
    const auto read = [&](std::size_t token, Held<Floats>& sum) HWY_ATTR {
      Vector logits = load_logits<kType>(row, token);
      // A maximum may drop a NaN, but a sum keeps it. The scale stops finite logits overflowing.
      sum = hn::MulAdd(logits, splat(0x1p-40f), sum);
      if constexpr (kMasked) {
        logits = hn::IfThenElse(load_allowed(mask, token), logits, splat(-kInfinity));
      }
      return logits;
    };
    const auto max_of_four = [&](std::size_t token) HWY_ATTR {
      return hn::Max(hn::Max(read(token, sum0_), read(token + lanes(), sum1_)),
                     hn::Max(read(token + 2 * lanes(), sum2_), read(token + 3 * lanes(), sum3_)));
    };
    Vector greatest = max_of_four(start);
    HWY_UNROLL(8)
    for (std::size_t i = 4 * lanes(); i < kBlockSize; i += 4 * lanes()) {
      greatest = hn::Max(greatest, max_of_four(start + i));
    }
    return max_lane(greatest);
  }

  // False if a logit was NaN or +infinity.
  HWY_INLINE bool is_finite() const {
    return lane_sum(hn::Add(hn::Add(sum0_, sum1_), hn::Add(sum2_, sum3_))) < kInfinity;
  }

 private:
  Held<Floats> sum0_, sum1_, sum2_, sum3_;
};

template <DType kType, bool kMasked>
HWY_FLATTEN bool scan_blocks(const void* row, const std::uint32_t* mask, std::size_t blocks,
                             float* maxima) {
  BlockScan scan;
  for (std::size_t block = 0; block < blocks; ++block) {
    if constexpr (kMasked) prefetch_block(row, kType, block + kBlocksAhead);
    maxima[block] = scan.max<kType, kMasked>(row, mask, block * kBlockSize);
  }
  return scan.is_finite();
}

// Calls `action` with the type as a compile-time constant.
template <typename Action>
HWY_INLINE auto with_dtype(DType dtype, Action action) {
  if (dtype == DType::float32) return action(std::integral_constant<DType, DType::float32>{});
  if (dtype == DType::float16) return action(std::integral_constant<DType, DType::float16>{});
  return action(std::integral_constant<DType, DType::bfloat16>{});
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
