// The first pass, which the blocks of a row share: edits, and each tile's maximum.
#pragma once

#include "kernels/cuda/mass.h"

namespace tokendraw::cuda {

// The tiles of a row that fall to this block.
struct Part {
  std::uint32_t row;
  std::uint32_t first_tile;
  std::uint32_t end_tile;
};

TOKENDRAW_DEVICE Part own_part(const Plan& plan) {
  const std::uint32_t first = block_index() % plan.blocks_per_row * plan.tiles_per_block;
  return {block_index() / plan.blocks_per_row, first,
          lesser(plan.tiles, first + plan.tiles_per_block)};
}

// One row's share of an Input.
struct Source {
  Row raw;
  const std::uint32_t* mask = nullptr;
  const float* bias = nullptr;
  const TokenEdit* edits = nullptr;
  std::uint32_t edit_count = 0;
  bool is_valid = true;  // If not, nothing may be read through it.

  TOKENDRAW_DEVICE bool has_edits() const { return mask || bias || edit_count > 0; }
};

template <typename T>
TOKENDRAW_DEVICE const T* find_row(const Table<T>& table, std::uint32_t row, bool& is_valid) {
  if (!table.data) return nullptr;
  const std::int64_t index = table.index ? std::int64_t{table.index[row]} : std::int64_t{row};
  if (index < 0) return nullptr;
  if (static_cast<std::size_t>(index) < table.rows) return table.data + index * table.row_stride;
  is_valid = false;
  return nullptr;
}

TOKENDRAW_DEVICE Source find_source(const Input& input, const Plan& plan, std::uint32_t row) {
  const LogitsView& logits = input.logits;
  Source source{{logits.data, logits.dtype, static_cast<std::uint32_t>(logits.vocab_size),
                 plan.tiles, plan.summaries + (std::size_t{row} * 4 + 2) * plan.tiles}};
  const std::int64_t index = input.logits_row ? std::int64_t{input.logits_row[row]} : row;
  source.is_valid = static_cast<std::size_t>(index) < logits.rows;
  if (source.is_valid) {
    source.raw.data = static_cast<const char*>(logits.data) +
                      index * logits.row_stride * (logits.dtype == DType::float32 ? 4 : 2);
  }
  const Edits& edits = input.edits;
  source.mask = find_row(edits.mask, row, source.is_valid);
  source.bias = find_row(edits.bias, row, source.is_valid);
  if (edits.starts) {
    const std::int32_t start = edits.starts[row], end = edits.starts[row + 1];
    if (start >= 0 && start <= end && static_cast<std::size_t>(end) <= edits.token_count) {
      source.edits = edits.tokens + start;
      source.edit_count = end - start;
    } else {
      source.is_valid = false;
    }
  }
  return source;
}

// The same logits with a second set of tile maxima and sums, since a draw and raw logprobs need
// sums at different temperatures.
TOKENDRAW_DEVICE Row second_view(const Row& raw) {
  return {raw.data, raw.dtype, raw.size, raw.tiles, raw.maxima - 2 * std::size_t{raw.tiles}};
}

// With a `temperature` above 0 it takes the tiles' sums too, which are free beside the read. It
// does not end past a barrier.
TOKENDRAW_DEVICE void scan(const Row& row, const Part& part, double temperature) {
  const float scale = temperature > 0 ? twice_scale(temperature) : 0;
  for (std::uint32_t start = part.first_tile; start < part.end_tile; start += kTeams) {
    // A team with no tile still takes part in the shuffles. Past the end, it reads nothing.
    const std::uint32_t tile = start + thread_index() / kTeamSize;
    const bool writes = tile < part.end_tile && thread_index() % kTeamSize == 0;
    const Strip strip = load_strip(row, tile < part.end_tile ? tile : row.tiles);

    float max = -kInfinity;
    TOKENDRAW_UNROLL
    for (const float logit : strip.logits) max = fmaxf(max, logit < kInfinity ? logit : kInfinity);
    max = reduce_lanes<kTeamSize>(max, [](float left, float right) { return fmaxf(left, right); });
    if (writes) row.maxima[tile] = max;
    if (scale == 0) continue;

    float total = 0;
    TOKENDRAW_UNROLL
    for (const float logit : strip.logits) total += exp2f(log2_weight(logit, max, scale));
    total = reduce_lanes<kTeamSize>(total, Plus{});
    if (writes) row.sums()[tile] = max > -kInfinity ? total : 0;
  }
}

// A logit that is not finite becomes NaN, which no mask or edit can hide.
TOKENDRAW_DEVICE void copy_masked(const Source& source, const Part& part, Shift shift,
                                  float* edited) {
  for (std::uint32_t tile = part.first_tile + thread_index() / kTeamSize; tile < part.end_tile;
       tile += kTeams) {
    Strip strip = load_strip(source.raw, tile);
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
      const std::uint32_t token = strip.token(i);
      if (token >= source.raw.size) continue;
      float logit = shift(strip.logits[i]);
      if (source.mask && !kernels::is_allowed(source.mask, token)) logit = -kInfinity;
      if (source.bias) logit += source.bias[token];
      strip.logits[i] = strip.logits[i] < kInfinity ? logit : kernels::float_from_bits(0x7fc00000);
    }
    TOKENDRAW_UNROLL
    for (std::uint32_t i = 0; i < Strip::kSize; i += 4) {
      store_vector(strip.logits + i, edited + strip.token(i));
    }
  }
  sync_block();
}

// The edits of one token must go in turn. So each thread claims a slot for its token, the earliest
// claim on a slot wins the round, and the rest try again. Returns whether all edits are valid.
TOKENDRAW_DEVICE bool apply_token_edits(const Source& source, const Part& part, float* edited) {
  bool is_valid = true;
  for (std::uint32_t start = 0; start < source.edit_count; start += kThreads) {
    TokenEdit edit;
    bool is_pending = false;
    if (start + thread_index() < source.edit_count) {
      edit = source.edits[start + thread_index()];
      const std::uint32_t tile = static_cast<std::uint32_t>(edit.token) / kTileSize;
      is_valid &= kernels::is_valid(edit, source.raw.size);
      is_pending = is_valid && tile >= part.first_tile && tile < part.end_tile;
    }
    // Hashed, so that tokens at a regular spacing do not collide.
    const auto slot = static_cast<std::uint32_t>(noise::bits(0, edit.token) % kClaims);
    std::uint32_t& claim = shared().claims[slot];
    for (std::uint32_t round = 0; round < kThreads && any(is_pending); ++round) {
      if (is_pending) atomic_min(claim, thread_index());
      sync_block();
      const bool wins = is_pending && claim == thread_index();
      sync_block();
      if (!wins) continue;
      edited[edit.token] = kernels::apply_edit(edit, edited[edit.token]);
      claim = kThreads;
      is_pending = false;
    }
  }
  return !any(!is_valid);
}

// Writes this block's part of the edited row to the workspace. If an edit is out of range, which
// every block of the row finds, it leaves `row` as it is and returns false.
TOKENDRAW_DEVICE bool edit_row(const Source& source, const Plan& plan, const Part& part,
                               Shift shift, Row& row) {
  float* edited = plan.edited + std::size_t{part.row} * plan.tiles * kTileSize;
  for (std::uint32_t i = thread_index(); i < kClaims; i += kThreads) shared().claims[i] = kThreads;
  copy_masked(source, part, shift, edited);
  if (!apply_token_edits(source, part, edited)) return false;
  row.data = edited;
  row.dtype = DType::float32;
  return true;
}

}  // namespace tokendraw::cuda
