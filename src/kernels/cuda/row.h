// A row of logits, seen through the maxima of its tiles.
#pragma once

#include "kernels/cuda/block.h"

namespace tokendraw::cuda {

using kernels::kNoFloor;

TOKENDRAW_DEVICE float just_above(float value) { return nextafterf(value, kInfinity); }

TOKENDRAW_DEVICE std::uint32_t to_bits(float value) {
  std::uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

struct Row {
  const void* data;
  DType dtype;
  std::uint32_t size;
  std::uint32_t tiles;
  float* maxima;  // Of each tile: +infinity if it holds that or NaN.

  bool is_edited = false;  // By Shared::editor.

  // Set by plan_scan().
  float sum_scale = 0;  // The twice_scale of the sums, or 0 if there are none.
  std::uint32_t seal_key = 0;

  // Set by summarize().
  float max = 0;
  float least_maximum = 0;  // Of those above -infinity.
  std::uint32_t best_tile = 0;

  // Set by keep(). Logits outside the band read as -infinity.
  kernels::Band band;
  bool is_narrowed = false;

  // Each tile's mass relative to its own maximum, if the scan was asked for it.
  TOKENDRAW_DEVICE float* sums() const { return maxima + tiles; }
  TOKENDRAW_DEVICE std::uint32_t* seals() const {
    return reinterpret_cast<std::uint32_t*>(sums() + tiles);
  }

  // The seal follows, so it stays whole if it was.
  TOKENDRAW_DEVICE void change_maximum(std::uint32_t tile, float value) const {
    seals()[tile] ^= to_bits(maxima[tile]) ^ to_bits(value);
    maxima[tile] = value;
  }

  TOKENDRAW_DEVICE float raw_logit(std::uint32_t token) const {
    return kernels::read_logit(data, dtype, token);
  }
  TOKENDRAW_DEVICE float logit(std::uint32_t token) const {
    float logit = raw_logit(token);
    const Editor& editor = shared().editor;
    if (is_edited) logit = editor.patch_and_penalize(token, editor.before_patch(token, logit));
    return is_narrowed ? band.cut(logit) : logit;
  }
};

TOKENDRAW_DEVICE Strip finish_strip(const Row& row, const PackedStrip& packed) {
  Strip strip = unpack(packed, row.dtype);
  if (row.is_edited) shared().editor.edit(strip, row.size);
  if (row.is_narrowed) {
    TOKENDRAW_UNROLL
    for (float& logit : strip.logits) logit = row.band.cut(logit);
  }
  return strip;
}

// Tokens past the end read as -infinity.
TOKENDRAW_DEVICE Strip load_strip(const Row& row, std::uint32_t tile) {
  return finish_strip(row, fetch_logits(row.data, row.dtype, row.size, tile));
}

// Puts the tiles from `start` to before `end` that `wants` in Shared::tiles, and counts them. It
// looks at no more than kTileListSize. A barrier must come between the list's use and the next
// call.
template <typename Wants>
TOKENDRAW_DEVICE std::uint32_t list_tiles(std::uint32_t start, std::uint32_t end, Wants wants) {
  Shared& memory = shared();
  if (thread_index() == 0) memory.tile_count = 0;
  sync_block();
  TOKENDRAW_UNROLL
  for (std::uint32_t offset = 0; offset < kTileListSize; offset += kThreads) {
    const std::uint32_t tile = start + offset + thread_index();
    if (tile < end && wants(tile)) memory.tiles[atomic_add(memory.tile_count, 1)] = tile;
  }
  sync_block();
  return memory.tile_count;
}

// One block alone cannot hide the wait for memory, so a pass over many tiles fetches each strip
// while it works on the one before. That takes 16 registers, which a heavy pass cannot spare.
enum class Fetch { in_turn, ahead };

// Gives `take` this lane's strip of every kTeams-th listed tile from place `next`, until it returns
// false. Returns that place, or one past the list. It holds no barrier.
template <Fetch kFetch, typename Take>
TOKENDRAW_DEVICE std::uint32_t read_listed_tiles(const Row& row, std::uint32_t next,
                                                 std::uint32_t count, Take take) {
  constexpr std::uint32_t kLead = kFetch == Fetch::ahead ? kTeams : 0;
  PackedStrip latest{};
  TOKENDRAW_NO_UNROLL
  for (std::uint32_t place = next; next < count; place += kTeams) {
    const PackedStrip earlier = latest;
    if (place < count) latest = fetch_logits(row.data, row.dtype, row.size, shared().tiles[place]);
    if (place < next + kLead) continue;
    if (!take(finish_strip(row, kLead > 0 ? earlier : latest))) break;
    next += kTeams;
  }
  return next;
}

// Gives `take` each strip of the tiles that `wants`, in no fixed order. Neither may hold a barrier
// or a shuffle. There is a barrier before the first call.
template <Fetch kFetch = Fetch::in_turn, typename Wants, typename Take>
TOKENDRAW_DEVICE void open_tiles(const Row& row, Wants wants, Take take) {
  for (std::uint32_t start = 0; start < row.tiles; start += kTileListSize) {
    const std::uint32_t count = list_tiles(start, row.tiles, wants);
    read_listed_tiles<kFetch>(row, thread_index() / kTeamSize, count, [&](const Strip& strip) {
      take(strip);
      return true;
    });
    sync_block();
  }
}

// Calls take(token, logit) for each token that reaches a finite `floor`.
template <Fetch kFetch = Fetch::in_turn, typename Take>
TOKENDRAW_DEVICE void for_each_token(const Row& row, float floor, Take take) {
  open_tiles<kFetch>(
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
