// A rolling hash of a text's last tokens. It has 122 bits, so that a collision is far less likely
// than a fault of the hardware.
#pragma once

#include <array>
#include <cstdint>

#include "tokendraw/types.h"

namespace tokendraw::decode {

class RollingHash {
 public:
  using Value = std::array<std::uint64_t, 2>;

  // Covers the last `size` tokens, or all while there are fewer.
  explicit RollingHash(std::size_t size)
      : size_(size), leaving_weight_{power(kBases[0], size), power(kBases[1], size)} {}

  std::size_t size() const { return size_; }
  const Value& value() const { return value_; }

  // Takes in text[position]. It reads no further back than size() tokens before that.
  template <typename Text>
  void roll(const Text& text, std::size_t position) {
    // Ids count from 1 here, so that a short text differs from one that starts with id 0.
    const std::uint64_t entering = text[position] + 1U;
    const std::uint64_t leaving = position >= size_ ? text[position - size_] + 1U : 0;
    for (std::size_t i = 0; i < value_.size(); ++i) {
      const std::uint64_t longer = times(value_[i], kBases[i]) + entering;
      value_[i] = (longer + kPrime - times(leaving, leaving_weight_[i])) % kPrime;
    }
  }

 private:
  static constexpr std::uint64_t kPrime = (std::uint64_t{1} << 61) - 1;
  static constexpr Value kBases{0x0d6e8feb86659fd9, 0x1a0761d6478bd642};

  static std::uint64_t times(std::uint64_t a, std::uint64_t b) {
    const auto product = static_cast<__uint128_t>(a) * b;
    return (static_cast<std::uint64_t>(product >> 61) +
            static_cast<std::uint64_t>(product & kPrime)) %
           kPrime;
  }

  static std::uint64_t power(std::uint64_t base, std::size_t exponent) {
    std::uint64_t result = 1;
    for (; exponent > 0; exponent /= 2, base = times(base, base)) {
      if (exponent % 2 == 1) result = times(result, base);
    }
    return result;
  }

  std::size_t size_;
  Value leaving_weight_;  // The multiplier of a token that leaves.
  Value value_{};
};

}  // namespace tokendraw::decode
