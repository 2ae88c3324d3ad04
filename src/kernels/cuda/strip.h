// Loads and stores of one lane's share of a tile.
#pragma once

#include "kernels/cuda/device.h"

namespace tokendraw::cuda {

using kernels::kInfinity;

// One lane's share of a tile: two runs of eight tokens, so that a team's loads are contiguous.
//
//   tokens   0-7  8-15  ...  56-63 | 64-71  72-79  ...  120-127
//   lane      0    1    ...    7   |   0      1    ...     7
struct StripPlace {
  static constexpr std::uint32_t kSize = kTileSize / kTeamSize;
  static constexpr std::uint32_t kRun = 8;

  std::uint32_t first;

  TOKENDRAW_DEVICE std::uint32_t tile() const { return first / kTileSize; }
  TOKENDRAW_DEVICE std::uint32_t token(std::uint32_t i) const {
    return first + i / kRun * (kTileSize / 2) + i % kRun;
  }

  // The token's place among the strip's 16 bits, or 0 if it is in another strip.
  TOKENDRAW_DEVICE std::uint32_t bit(std::uint32_t token) const {
    const std::uint32_t distance = token - first, run = distance / (kTileSize / 2);
    return run < 2 && distance % (kTileSize / 2) < kRun ? 1u << (run * kRun + distance % kRun) : 0;
  }

  // Vectors need a whole tile and an aligned row, which an odd stride does not give.
  TOKENDRAW_DEVICE bool fits_vectors(const void* row, std::uint32_t size) const {
    return reinterpret_cast<std::uintptr_t>(row) % 16 == 0 && (tile() + 1) * kTileSize <= size;
  }
};

TOKENDRAW_DEVICE StripPlace own_strip(std::uint32_t tile) {
  return {tile * kTileSize + thread_index() % kTeamSize * StripPlace::kRun};
}

struct Strip : StripPlace {
  float logits[kSize];
};

// From a row of `size` numbers of 4 bytes. Those past its end read as `fill`.
template <typename T>
TOKENDRAW_DEVICE void load_numbers(const T* row, std::uint32_t size, StripPlace place, T fill,
                                   T (&numbers)[Strip::kSize]) {
  if (place.fits_vectors(row, size)) {
    std::uint32_t words[Strip::kSize];
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; i += 4)
      load_vector(row + place.token(i), words + i);
    memcpy(numbers, words, sizeof words);
  } else {
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
      numbers[i] = place.token(i) < size ? row[place.token(i)] : fill;
    }
  }
}

TOKENDRAW_DEVICE void store_numbers(const float (&numbers)[Strip::kSize], StripPlace place,
                                    float* row, std::uint32_t size) {
  if (place.fits_vectors(row, size)) {
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; i += 4) {
      store_vector(numbers + i, row + place.token(i));
    }
  } else {
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
      if (place.token(i) < size) row[place.token(i)] = numbers[i];
    }
  }
}

// The strip's 16 bits of a mask over `size` tokens. A few past its end may be set.
TOKENDRAW_DEVICE std::uint32_t load_bits(const std::uint32_t* mask, std::uint32_t size,
                                         StripPlace place) {
  std::uint32_t bits = 0;
  TOKENDRAW_UNROLL
  for (std::uint32_t i = 0; i < Strip::kSize; i += Strip::kRun) {
    const std::uint32_t token = place.token(i);
    if (token < size) bits |= (mask[token / 32] >> token % 32 & 0xff) << i;
  }
  return bits;
}

// Logits as they are in memory. Nothing has waited for them yet, so their loads can be in flight
// during other work.
struct PackedStrip : StripPlace {
  std::uint32_t words[kSize];
};

// Tokens past the end read as -infinity.
TOKENDRAW_DEVICE PackedStrip fetch_logits(const void* row, DType dtype, std::uint32_t size,
                                          std::uint32_t tile) {
  PackedStrip packed{own_strip(tile), {}};
  const auto* halves = static_cast<const std::uint16_t*>(row);
  if (dtype == DType::float32) {
    float logits[Strip::kSize];
    load_numbers(static_cast<const float*>(row), size, packed, -kInfinity, logits);
    memcpy(packed.words, logits, sizeof logits);
  } else if (packed.fits_vectors(row, size)) {
    load_vector(halves + packed.token(0), packed.words);
    load_vector(halves + packed.token(Strip::kRun), packed.words + Strip::kRun / 2);
  } else {
    const std::uint32_t minus_infinity = dtype == DType::bfloat16 ? 0xff80 : 0xfc00;
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
      const std::uint32_t token = packed.token(i);
      packed.words[i / 2] |= (token < size ? halves[token] : minus_infinity) << i % 2 * 16;
    }
  }
  return packed;
}

TOKENDRAW_DEVICE Strip unpack(const PackedStrip& packed, DType dtype) {
  Strip strip;
  strip.first = packed.first;
  if (dtype == DType::float32) {
    memcpy(strip.logits, packed.words, sizeof packed.words);
    return strip;
  }
  TOKENDRAW_UNROLL
  for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
    const std::uint32_t bits = packed.words[i / 2] >> i % 2 * 16;
    strip.logits[i] = dtype == DType::bfloat16 ? kernels::float_from_bits(bits << 16)
                                               : from_float16(static_cast<std::uint16_t>(bits));
  }
  return strip;
}

}  // namespace tokendraw::cuda
