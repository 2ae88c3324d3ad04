// The noise of a draw, shared by every back end.
//
// The winner of a draw is the token with the least E / w, where w is its weight and E is Exp(1)
// noise. This exponential race is the Gumbel-max trick, since -log(E) is Gumbel noise.
//
// Tokens come in blocks of 128. The least E of a block is Exp(1) / 128, at a uniform place,
// and each other one is that plus a fresh Exp(1). So one number bounds a whole block.
#pragma once

#include <cmath>
#include <cstdint>

#include "params/host_device.h"

namespace tokendraw::noise {

inline constexpr std::uint32_t kBlockSize = 128;

// SplitMix64's constants. Its output at any index is a pure function of that index.
inline constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
inline constexpr std::uint64_t kFirstMultiplier = 0xbf58476d1ce4e5b9;
inline constexpr std::uint64_t kSecondMultiplier = 0x94d049bb133111eb;

// Blocks take the indexes from 0 and tokens those from here.
inline constexpr std::uint64_t kFirstTokenIndex = std::uint64_t{1} << 24;

// XTC's coin has an index to itself, so a draw or a draft's test is exact whichever way it falls.
inline constexpr std::uint64_t kXtcIndex = std::uint64_t{1} << 61;

TOKENDRAW_HOST_DEVICE inline std::uint64_t bits(std::uint64_t key, std::uint64_t index) {
  std::uint64_t z = key + (index + 1) * kStep;
  z = (z ^ (z >> 30)) * kFirstMultiplier;
  z = (z ^ (z >> 27)) * kSecondMultiplier;
  return z ^ (z >> 31);
}

// Mixed twice, so that neighbouring seeds, sequences and positions share nothing.
TOKENDRAW_HOST_DEVICE inline std::uint64_t key(std::uint64_t seed, std::uint32_t sequence,
                                               std::uint32_t position) {
  return bits(bits(seed, 0), std::uint64_t{sequence} << 32 | position);
}

// Strictly between 0 and 1, whatever the bits are, so that E is neither 0 nor infinite.
TOKENDRAW_HOST_DEVICE inline double to_uniform(std::uint64_t random) {
  return (static_cast<double>(static_cast<std::int64_t>(random >> 12)) + 0.5) * 0x1p-52;
}

TOKENDRAW_HOST_DEVICE inline double uniform(std::uint64_t key, std::uint64_t index) {
  return to_uniform(bits(key, index));
}

// 1 - u is exact, so a small E, which is how a rare token wins, keeps all its digits.
TOKENDRAW_HOST_DEVICE inline double to_exponential(double uniform) { return -log(1 - uniform); }

TOKENDRAW_HOST_DEVICE inline std::uint32_t least_place(std::uint64_t block_bits) {
  return static_cast<std::uint32_t>(block_bits % kBlockSize);
}

// The uniform behind a token's own Exp(1): 0 for the token that has its block's least noise.
TOKENDRAW_HOST_DEVICE inline double token_uniform(std::uint64_t key, std::uint64_t block_bits,
                                                  std::uint32_t token) {
  return token % kBlockSize == least_place(block_bits) ? 0 : uniform(key, kFirstTokenIndex + token);
}

TOKENDRAW_HOST_DEVICE inline double exponential(double block_uniform, double token_uniform) {
  return to_exponential(block_uniform) / kBlockSize + to_exponential(token_uniform);
}

TOKENDRAW_HOST_DEVICE inline double token_exponential(std::uint64_t key, std::uint32_t token) {
  const std::uint64_t block_bits = bits(key, token / kBlockSize);
  return exponential(to_uniform(block_bits), token_uniform(key, block_bits, token));
}

}  // namespace tokendraw::noise
