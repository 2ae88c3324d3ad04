// The first pass, which the blocks of a row share: each tile's maximum, its sum and its seal.
//
// A seal is a checksum of the other two under a key, which stands for the call and for what the
// block read of the row's parameters. The block that finishes the row checks the seals when it has
// done with the summaries. So the row fails, where it might have had a wrong token, if another call
// wrote over them or if a parameter changed between two of its blocks.
#pragma once

#include <type_traits>

#include "kernels/cuda/edits.h"
#include "kernels/cuda/mass.h"

namespace tokendraw::cuda {

// Folds the bits of each value into a key.
template <typename... T>
TOKENDRAW_DEVICE std::uint32_t fold(std::uint32_t key, T... values) {
  const auto add = [&](auto value) {
    std::uint64_t bits = 0;
    if constexpr (std::is_pointer_v<decltype(value)>) {
      bits = reinterpret_cast<std::uintptr_t>(value);
    } else {
      memcpy(&bits, &value, sizeof value);
    }
    key = static_cast<std::uint32_t>((bits ^ key) * noise::kStep >> 32);
  };
  (add(values), ...);
  return key;
}

TOKENDRAW_DEVICE std::uint32_t seal_of(const Row& row, float max, float sum) {
  return row.seal_key ^ to_bits(max) ^ to_bits(sum) * 3;
}

// Call it before a scan. With a `temperature` above 0 the scan takes the tiles' sums too, which are
// free beside the read.
TOKENDRAW_DEVICE void plan_scan(Row& row, const Plan& plan, double temperature) {
  row.sum_scale = temperature > 0 ? twice_scale(temperature) : 0;
  row.seal_key = fold(plan.tag, row.data, row.sum_scale);
}

// Follows plan_scan. Returns whether the TokenEdits that this block read are valid.
TOKENDRAW_DEVICE bool plan_edits(Row& row, const Part& part, const FoundEdits& found) {
  use_edits(found, row);
  if (!row.is_edited) return true;
  const Editor& editor = found.editor;
  row.seal_key =
      fold(row.seal_key, editor.mask, editor.bias, found.tokens, found.token_count, editor.prompt,
           editor.counts, editor.repetition, editor.presence, editor.frequency);
  return write_patches(found, row, part);
}

// Unless `is_sound`, it breaks the seals, which tells the last block. It does not end past a
// barrier.
TOKENDRAW_DEVICE void scan(const Row& row, const Part& part, bool is_sound = true) {
  for (std::uint32_t start = part.first_tile; start < part.end_tile; start += kTeams) {
    // A team with no tile still takes part in the shuffles. Past the end, it reads nothing.
    const std::uint32_t tile = start + thread_index() / kTeamSize;
    const Strip strip = load_strip(row, tile < part.end_tile ? tile : row.tiles);

    float max = -kInfinity;
    TOKENDRAW_UNROLL
    for (const float logit : strip.logits) max = fmaxf(max, logit < kInfinity ? logit : kInfinity);
    max = reduce_lanes<kTeamSize>(max, [](float left, float right) { return fmaxf(left, right); });

    float total = 0;
    if (row.sum_scale > 0) {
      TOKENDRAW_UNROLL
      for (const float logit : strip.logits) total += exp2f(log2_weight(logit, max, row.sum_scale));
      total = reduce_lanes<kTeamSize>(max > -kInfinity ? total : 0, Plus{});
    }
    if (tile >= part.end_tile || thread_index() % kTeamSize != 0) continue;
    row.maxima[tile] = max;
    if (row.sum_scale > 0) row.sums()[tile] = total;
    row.seals()[tile] = seal_of(row, max, total) ^ (is_sound ? 0 : 1);
  }
}

// In place of a scan, for a block that found the row invalid: the last block may not have.
TOKENDRAW_DEVICE void skip_scan(const Row& row, const Part& part) {
  for (std::uint32_t tile = part.first_tile + thread_index(); tile < part.end_tile;
       tile += kThreads) {
    row.maxima[tile] = -kInfinity;
    row.seals()[tile] = 0;
  }
}

// Whether every summary is as a sound scan of this call left it.
TOKENDRAW_DEVICE bool is_sealed(const Row& row) {
  bool is_broken = false;
  for (std::uint32_t tile = thread_index(); tile < row.tiles; tile += kThreads) {
    const float total = row.sum_scale > 0 ? row.sums()[tile] : 0;
    is_broken |= row.seals()[tile] != seal_of(row, row.maxima[tile], total);
  }
  return !any(is_broken);
}

// A logit that is not finite is named even if an edit is out of range too, as on the CPU.
TOKENDRAW_DEVICE RowStatus check_seals(const Row& row, RowStatus status) {
  return status == RowStatus::not_finite || is_sealed(row) ? status : RowStatus::bad_params;
}

}  // namespace tokendraw::cuda
