// Readies a row's edits for a block: its Editor, and the patches that its TokenEdits make.
#pragma once

#include "kernels/cuda/arrival.h"
#include "kernels/cuda/input.h"

namespace tokendraw::cuda {

// From here on `row` reads as edited. Once for a block.
TOKENDRAW_DEVICE void use_edits(const FoundEdits& found, Row& row) {
  const Editor& editor = found.editor;
  row.is_edited = editor.mask || editor.bias || editor.patched || editor.has_penalties ||
                  editor.shift.max != 0 || editor.shift.log_total != 0;
  if (!row.is_edited) return;
  if (thread_index() == 0) shared().editor = editor;
  sync_block();
}

struct EditRange {
  std::uint32_t start;
  std::uint32_t end;
};

// The TokenEdits that this block must read. Each lane probes a sorted list at one place. Sorted or
// not, the ranges of a row's blocks cover it, so one of them will see any fault in it.
TOKENDRAW_DEVICE EditRange own_edits(const FoundEdits& found, const Row& row, const Part& part) {
  const std::uint32_t count = found.token_count;
  if (!found.are_sorted || count <= kThreads) return {0, count};
  const std::uint32_t stride = (count + kWarpSize - 1) / kWarpSize;
  const TokenId probe = found.tokens[lesser(lane_index() * stride, count - 1)].token;
  const std::uint32_t tile = static_cast<std::uint32_t>(probe) / kTileSize;
  const std::uint32_t before = reduce_lanes<kWarpSize>(tile < part.first_tile ? 1u : 0u, Plus{});
  const std::uint32_t through = reduce_lanes<kWarpSize>(tile < part.end_tile ? 1u : 0u, Plus{});
  return {before == 0 ? 0 : (before - 1) * stride,
          part.end_tile == row.tiles ? count : lesser(count, through * stride)};
}

// Writes the patches of this block's tiles, and returns whether the edits that it read are valid.
// The edits of one token must go in turn. So each thread claims a place for its token, the earliest
// claim on a place wins the round, and the rest try again.
TOKENDRAW_DEVICE bool write_patches(const FoundEdits& found, const Row& row, const Part& part) {
  if (found.token_count == 0) return true;
  const Editor& editor = shared().editor;
  constexpr std::uint32_t kTileWords = kTileSize / 32;
  for (std::uint32_t word = part.first_tile * kTileWords + thread_index();
       word < part.end_tile * kTileWords; word += kThreads) {
    editor.patched[word] = 0;
  }
  for (std::uint32_t i = thread_index(); i < kClaims; i += kThreads) shared().claims[i] = kThreads;

  bool is_valid = true;
  const EditRange range = own_edits(found, row, part);
  for (std::uint32_t start = range.start; start < range.end; start += kThreads) {
    const std::uint32_t index = start + thread_index();
    TokenEdit edit;
    bool is_pending = false;
    if (index < range.end) {
      edit = found.tokens[index];
      const std::uint32_t tile = static_cast<std::uint32_t>(edit.token) / kTileSize;
      is_valid &= kernels::is_valid(edit, row.size);
      if (found.are_sorted && index > 0) is_valid &= found.tokens[index - 1].token <= edit.token;
      is_pending = is_valid && tile >= part.first_tile && tile < part.end_tile;
    }
    const auto token = static_cast<std::uint32_t>(edit.token);
    const float unpatched = is_pending ? editor.before_patch(token, row.raw_logit(token)) : 0;
    // Hashed, so that tokens at a regular spacing do not collide.
    std::uint32_t& claim = shared().claims[noise::bits(0, token) % kClaims];
    for (std::uint32_t round = 0; round < kThreads && any(is_pending); ++round) {
      if (is_pending) atomic_min(claim, thread_index());
      sync_block();
      const bool wins = is_pending && claim == thread_index();
      sync_block();
      if (!wins) continue;
      const std::uint32_t bit = 1u << token % 32;
      const bool is_patched = (atomic_or(editor.patched[token / 32], bit) & bit) != 0;
      float& patch = editor.patches[token];
      patch = kernels::apply_edit(edit, is_patched ? patch : unpatched);
      claim = kThreads;
      is_pending = false;
    }
  }
  return !any(!is_valid);
}

}  // namespace tokendraw::cuda
