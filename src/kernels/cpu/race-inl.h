// The Gumbel-max draw, as an exponential race: see kernels/noise.h.

#if defined(TOKENDRAW_CPU_RACE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_RACE_INL_H
#undef TOKENDRAW_CPU_RACE_INL_H
#else
#define TOKENDRAW_CPU_RACE_INL_H
#endif

#include <bit>

#include "kernels/cpu/mass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// A float's bits, read as an integer, give a lower bound on its log2: they are linear between
// powers of two, where log2 is concave. The slack covers the rounding of what is compared with it.
inline constexpr float kLog2Offset = 127 + 0x1p-8f;

HWY_INLINE double log_lower_bound(double value) {
  return (std::bit_cast<std::int32_t>(static_cast<float>(value)) * 0x1p-23 - kLog2Offset) *
         (1 / kLog2E);
}

struct Winner {
  TokenId token = 0;
  float logit = 0;
  double score = 0;
};

// Vector code only rules tokens out, with room to spare. Those left are scored in double precision
// by the code that every back end shares, so the winner does not depend on the vector width.
class Race {
 public:
  Race(Row& row, double temperature, std::uint64_t key, Scratch& scratch)
      : row_(row), temperature_(temperature), key_(key), bounds_(scratch.bounds.data()) {
    const TokenId best = row.argmax();
    likeliest_ = {best, row.max(), race_score(0, noise::token_exponential(key_, best))};
    bound_blocks();
  }

  // The winner among the tokens that reach `floor`. The noise is the same at every call.
  Winner run(float floor) {
    Winner leader = likeliest_;
    for (const std::int32_t block : row_.list_blocks(bounds_, log2_score(leader))) {
      if (bounds_[block] >= log2_score(leader) && row_.maxima()[block] >= floor) {
        run_block(block, floor, leader);
      }
    }
    return leader;
  }

 private:
  static float log2_score(const Winner& winner) {
    return static_cast<float>(winner.score * kLog2E);
  }

  // A block's best possible score is its greatest weight over its least noise, and that noise,
  // -log(1 - u) / 128, is at least u / 128.
  void bound_blocks() {
    auto* top_bits = reinterpret_cast<std::uint32_t*>(bounds_);
    write_top_bits(top_bits);
    const Weights weights(row_.max(), temperature_);
    for (std::size_t i = 0; i < row_.blocks(); i += lanes()) {
      // This is u * 2^31, so u / 128 is 38 powers of two below it.
      const Vector scaled =
          hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::Load(kWords, top_bits + i)));
      const Vector log2_noise = hn::MulSub(hn::ConvertTo(kFloats, hn::BitCast(kInts, scaled)),
                                           splat(0x1p-23f), splat(kLog2Offset + 38));
      hn::Store(hn::Sub(weights.log2(load(row_.maxima() + i)), log2_noise), kFloats, bounds_ + i);
    }
  }

  // The top 31 bits of noise::bits() for each block, which its last step does not change.
  void write_top_bits(std::uint32_t* top_bits) const {
    const hn::CappedTag<std::uint64_t, kMaxLanes / 2> wide;
    const hn::Rebind<std::uint32_t, decltype(wide)> narrow;
    const auto step = hn::Set(wide, noise::kStep * hn::Lanes(wide));
    auto state =
        hn::Add(hn::Set(wide, key_), hn::Mul(hn::Iota(wide, 1), hn::Set(wide, noise::kStep)));
    for (std::size_t i = 0; i < hwy::RoundUpTo(row_.blocks(), lanes()); i += hn::Lanes(wide)) {
      auto z = hn::Mul(hn::Xor(state, hn::ShiftRight<30>(state)),
                       hn::Set(wide, noise::kFirstMultiplier));
      z = hn::Mul(hn::Xor(z, hn::ShiftRight<27>(z)), hn::Set(wide, noise::kSecondMultiplier));
      hn::StoreU(hn::TruncateTo(narrow, hn::ShiftRight<33>(z)), narrow, top_bits + i);
      state = hn::Add(state, step);
    }
  }

  HWY_INLINE void run_block(std::uint32_t block, float floor, Winner& leader) {
    const std::uint64_t block_bits = noise::bits(key_, block);
    const double block_uniform = noise::to_uniform(block_bits);
    const double least_noise = block_uniform / kBlockSize;
    const double needed = row_.max() + temperature_ * (leader.score + log_lower_bound(least_noise));

    const float* logits = row_.open(block);
    const auto cut = static_cast<float>(std::clamp<double>(needed, floor, row_.max()));
    for_each_set_bit(bits_reaching(logits, cut), [&](std::uint32_t place) HWY_ATTR {
      const std::uint32_t token = block * kBlockSize + place;
      const double uniform = noise::token_uniform(key_, block_bits, token);
      const double weight = log_weight(logits[place], row_.max(), temperature_);
      if (weight - log_lower_bound(least_noise + uniform) < leader.score) return;
      const double score = race_score(weight, noise::exponential(block_uniform, uniform));
      if (score > leader.score) leader = {static_cast<TokenId>(token), logits[place], score};
    });
  }

  Row& row_;
  double temperature_;
  std::uint64_t key_;
  float* bounds_;
  Winner likeliest_;  // Every filter keeps it, so it leads from the start.
};

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
