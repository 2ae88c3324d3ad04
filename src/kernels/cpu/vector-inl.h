// Arithmetic and searches on plain arrays of floats. Like every -inl.h file, this is compiled once
// for each target.

#if defined(TOKENDRAW_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_VECTOR_INL_H
#undef TOKENDRAW_CPU_VECTOR_INL_H
#else
#define TOKENDRAW_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <span>

#include "kernels/cpu/scratch.h"
#include "kernels/row_math.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kMaxLanes>;
using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;

inline constexpr Floats kFloats;
inline constexpr Ints kInts;
inline constexpr Words kWords;

HWY_INLINE std::size_t lanes() { return hn::Lanes(kFloats); }
HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* values) { return hn::LoadU(kFloats, values); }
HWY_INLINE float max_lane(Vector values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }
HWY_INLINE float lane_sum(Vector values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }

// A vector that a class holds. SVE's have no size when compiled, so their lanes go in an array.
#if HWY_TARGET & (HWY_SVE | HWY_SVE_256 | HWY_SVE2_128)
template <class Tag>
class Held {
 public:
  HWY_INLINE Held(hn::Vec<Tag> vector) { hn::StoreU(vector, Tag(), lanes_); }
  HWY_INLINE void operator=(hn::Vec<Tag> vector) { hn::StoreU(vector, Tag(), lanes_); }
  HWY_INLINE operator hn::Vec<Tag>() const { return hn::LoadU(Tag(), lanes_); }

 private:
  hn::TFromD<Tag> lanes_[hn::MaxLanes(Tag())];
};
#else
template <class Tag>
using Held = hn::Vec<Tag>;
#endif

// Kahan's sum. In a plain float sum, a long tail of small weights would vanish beside the first.
template <typename Sum>
HWY_INLINE void add_compensated(Vector term, Sum& sum, Sum& excess) {
  const Vector corrected = hn::Sub(term, excess);
  const Vector next = hn::Add(sum, corrected);
  excess = hn::Sub(hn::Sub(next, sum), corrected);
  sum = next;
}

// Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias.
inline constexpr float kRounder = 0x1.8p23f + 127;

// 2^n from kRounder + n, and 0 for n = -127.
HWY_INLINE Vector exp2_rounded(Vector rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded)));
}

// 2^x for x from -1/2 to 1/2. It is exactly 1 at 0, and the relative error is under 2e-7.
HWY_INLINE Vector exp2_fraction(Vector x) {
  Vector power = hn::MulAdd(splat(0.00132647272f), x, splat(0.00967151281f));
  power = hn::MulAdd(power, x, splat(0.0555073374f));
  power = hn::MulAdd(power, x, splat(0.240222421f));
  power = hn::MulAdd(power, x, splat(0.693146978f));
  return hn::MulAdd(power, x, splat(1));
}

// Logits are never NaN or +infinity here, so "above x" is "at least just_above(x)". Where
// the caller has the processor read denormals as 0, the next after 0 is the least normal number.
HWY_INLINE float just_above(float value) {
  const float next = std::nextafter(value, kInfinity);
  return next > value ? next : std::max(value, FLT_MIN);
}

// Appends the lanes that `mask` picks, and may write a whole vector. CompressStore would do the
// same, but on Zen 4 it is microcoded.
template <class Tag>
HWY_INLINE std::size_t append(Tag tag, hn::Vec<Tag> values, hn::Mask<Tag> mask,
                              hn::TFromD<Tag>* end) {
  hn::StoreU(hn::Compress(values, mask), tag, end);
  return hn::CountTrue(tag, mask);
}

// The places of the values that reach `floor`. Making the list has no branch to mispredict.
HWY_INLINE std::span<const std::int32_t> list_at_least(const float* values, std::size_t size,
                                                       float floor, std::int32_t* list) {
  std::size_t count = 0;
  auto places = hn::Iota(kInts, 0);
  const auto step = hn::Set(kInts, static_cast<std::int32_t>(lanes()));
  for (std::size_t i = 0; i < size; i += lanes()) {
    const Mask reaches = hn::Ge(load(values + i), splat(floor));
    count += append(kInts, places, hn::RebindMask(kInts, reaches), list + count);
    places = hn::Add(places, step);
  }
  return {list, count};
}

// A bit for each token of a block.
struct BlockBits {
  std::uint64_t low = 0, high = 0;
};

// The first 128 of a bitmask, which may be shorter.
HWY_INLINE BlockBits block_bits(std::span<const std::uint32_t> words) {
  const auto word = [&](std::size_t i) -> std::uint64_t { return i < words.size() ? words[i] : 0; };
  return {word(0) | word(1) << 32, word(2) | word(3) << 32};
}

// Those of a block's logits that reach `floor`. Where they are few, this is quicker than a list.
HWY_INLINE BlockBits bits_reaching(const float* logits, float floor) {
  const auto bits_at = [&](std::size_t i) HWY_ATTR {
    std::uint8_t bytes[8] = {};
    hn::StoreMaskBits(kFloats, hn::Ge(load(logits + i), splat(floor)), bytes);
    return std::uint64_t{bytes[0]} | std::uint64_t{bytes[1]} << 8;
  };
  BlockBits bits;
  HWY_UNROLL(16)
  for (std::size_t i = 0; i < 64; i += lanes()) {
    bits.low |= bits_at(i) << i;
    bits.high |= bits_at(64 + i) << i;
  }
  return bits;
}

// Calls `visit(place)` for each bit that is set. It is one loop and not one for each word, because
// the end of every loop is a mispredicted branch.
template <typename Visit>
HWY_INLINE void for_each_set_bit(BlockBits bits, Visit visit) {
  auto [low, high] = bits;
  while ((low | high) != 0) {
    const std::uint64_t is_high = low == 0;
    visit(std::countr_zero(low | (high & -is_high)) + 64 * is_high);
    high &= high - is_high;
    low &= low - 1;
  }
}

// The first place of a value that is known to be there.
HWY_INLINE std::size_t find(const float* values, float wanted) {
  for (std::size_t i = 0;; i += lanes()) {
    const auto lane = hn::FindFirstTrue(kFloats, hn::Eq(load(values + i), splat(wanted)));
    if (lane >= 0) return i + lane;
  }
}

HWY_INLINE float max_of(const float* values, std::size_t size) {
  Vector max = splat(-kInfinity);
  for (std::size_t i = 0; i < size; i += lanes()) max = hn::Max(max, load(values + i));
  return max_lane(max);
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
