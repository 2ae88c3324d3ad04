// A row of logits, seen through the maxima of its tiles.
#pragma once

#include "kernels/band_math.h"
#include "kernels/cuda/block.h"

namespace tokendraw::cuda {

using kernels::kInfinity;
using kernels::kNoFloor;

TOKENDRAW_DEVICE float just_above(float value) { return nextafterf(value, kInfinity); }

struct Row {
  const void* data;
  DType dtype;
  std::uint32_t size;
  std::uint32_t tiles;
  float* maxima;  // Of each tile: +infinity if it holds that or NaN.

  // Set by summarize().
  float max = 0;
  float least_maximum = 0;  // Of those above -infinity.
  std::uint32_t best_tile = 0;

  // Set by keep(). Logits outside the band read as -infinity.
  kernels::Band band;
  bool is_narrowed = false;

  // Each tile's mass relative to its own maximum, if the scan was asked for it.
  TOKENDRAW_DEVICE float* sums() const { return maxima + tiles; }

  TOKENDRAW_DEVICE float logit(std::uint32_t token) const {
    return band.cut(kernels::read_logit(data, dtype, token));
  }
};

// One lane's share of a tile: two runs of eight tokens, so that a team's loads are contiguous.
//
//   tokens   0-7  8-15  ...  56-63 | 64-71  72-79  ...  120-127
//   lane      0    1    ...    7   |   0      1    ...     7
struct Strip {
  static constexpr std::uint32_t kSize = kTileSize / kTeamSize;
  static constexpr std::uint32_t kRun = 8;

  std::uint32_t first;
  float logits[kSize];

  TOKENDRAW_DEVICE std::uint32_t token(std::uint32_t i) const {
    return first + i / kRun * (kTileSize / 2) + i % kRun;
  }
};

// Tokens past the end read as -infinity. Vector loads need an aligned row, which an odd stride
// does not give.
TOKENDRAW_DEVICE Strip read_strip(const Row& row, std::uint32_t tile) {
  Strip strip;
  strip.first = tile * kTileSize + thread_index() % kTeamSize * Strip::kRun;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(row.data) % 16 == 0;
  const bool is_vector = is_aligned && (tile + 1) * kTileSize <= row.size;
  if (row.dtype == DType::float32) {
    const auto* source = static_cast<const float*>(row.data);
    if (is_vector) {
      std::uint32_t words[Strip::kSize];
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; i += 4) {
        load_vector(source + strip.token(i), words + i);
      }
      memcpy(strip.logits, words, sizeof words);
    } else {
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
        strip.logits[i] = strip.token(i) < row.size ? source[strip.token(i)] : -kInfinity;
      }
    }
    return strip;
  }

  const auto* source = static_cast<const std::uint16_t*>(row.data);
  const bool is_brain = row.dtype == DType::bfloat16;
  std::uint32_t pairs[Strip::kSize / 2] = {};
  if (is_vector) {
    load_vector(source + strip.token(0), pairs);
    load_vector(source + strip.token(Strip::kRun), pairs + Strip::kRun / 2);
  } else {
    const std::uint32_t minus_infinity = is_brain ? 0xff80 : 0xfc00;
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
      const std::uint32_t token = strip.token(i);
      pairs[i / 2] |= (token < row.size ? source[token] : minus_infinity) << i % 2 * 16;
    }
  }
  TOKENDRAW_UNROLL
  for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
    const std::uint32_t bits = pairs[i / 2] >> i % 2 * 16;
    strip.logits[i] = is_brain ? kernels::float_from_bits(bits << 16)
                               : from_float16(static_cast<std::uint16_t>(bits));
  }
  return strip;
}

TOKENDRAW_DEVICE Strip load_strip(const Row& row, std::uint32_t tile) {
  Strip strip = read_strip(row, tile);
  if (row.is_narrowed) {
    TOKENDRAW_UNROLL
    for (float& logit : strip.logits) logit = row.band.cut(logit);
  }
  return strip;
}

// Gives `take` each strip of the tiles that `wants`, in no fixed order. Neither may hold a barrier
// or a shuffle. There is a barrier before the first call.
template <typename Wants, typename Take>
TOKENDRAW_DEVICE void open_tiles(const Row& row, Wants wants, Take take) {
  Shared& memory = shared();
  for (std::uint32_t start = 0; start < row.tiles; start += kTileListSize) {
    if (thread_index() == 0) memory.tile_count = 0;
    sync_block();
    const std::uint32_t end = lesser(row.tiles, start + kTileListSize);
    for (std::uint32_t tile = start + thread_index(); tile < end; tile += kThreads) {
      if (wants(tile)) memory.tiles[atomic_add(memory.tile_count, 1)] = tile;
    }
    sync_block();
    const std::uint32_t count = memory.tile_count;
    for (std::uint32_t i = thread_index() / kTeamSize; i < count; i += kTeams) {
      take(load_strip(row, memory.tiles[i]));
    }
    sync_block();
  }
}

// Calls take(token, logit) for each token that reaches a finite `floor`.
template <typename Take>
TOKENDRAW_DEVICE void for_each_token(const Row& row, float floor, Take take) {
  open_tiles(
      row, [&](std::uint32_t tile) { return row.maxima[tile] >= floor; },
      [&](const Strip& strip) {
        TOKENDRAW_UNROLL
        for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
          if (strip.logits[i] >= floor) take(strip.token(i), strip.logits[i]);
        }
      });
}

// Call it once every tile is scanned. Nothing else may follow unless it returns ok.
TOKENDRAW_DEVICE RowStatus summarize(Row& row) {
  struct Summary {
    float max;
    std::uint32_t tile;
    float least;
  };
  const auto combine = [](Summary left, Summary right) {
    const bool is_left = left.max > right.max || (left.max == right.max && left.tile < right.tile);
    return Summary{is_left ? left.max : right.max, is_left ? left.tile : right.tile,
                   fminf(left.least, right.least)};
  };
  Summary summary{-kInfinity, 0, kInfinity};
  for (std::uint32_t tile = thread_index(); tile < row.tiles; tile += kThreads) {
    const float max = row.maxima[tile];
    summary = combine(summary, {max, tile, max > -kInfinity ? max : kInfinity});
  }
  summary = reduce(summary, combine);
  row.max = summary.max;
  row.best_tile = summary.tile;
  row.least_maximum = summary.least;
  if (row.max == kInfinity) return RowStatus::not_finite;
  return row.max == -kInfinity ? RowStatus::nothing_left : RowStatus::ok;
}

// The lowest id that has the maximum.
TOKENDRAW_DEVICE TokenId argmax(const Row& row) {
  const std::uint32_t start = row.best_tile * kTileSize;
  const std::uint32_t end = lesser(row.size, start + kTileSize);
  std::uint32_t best = end - 1;
  for (std::uint32_t token = start + thread_index(); token < end; token += kThreads) {
    if (row.logit(token) == row.max) best = lesser(best, token);
  }
  return static_cast<TokenId>(least(best));
}

}  // namespace tokendraw::cuda
