// Finds one row's logits, edits and parameters in a batch. Nothing here holds a barrier.
#pragma once

#include "kernels/cuda/columns.h"
#include "kernels/cuda/row.h"

namespace tokendraw::cuda {

// Where a row stands in the batch's arrays.
struct Place {
  std::uint32_t row;
  std::uint32_t sequence;  // Of a DraftBatch, in which `step` rows of it come before this one.
  std::uint32_t step;
  std::uint32_t entry;  // In `position` and Slots::index.
  std::uint32_t slot;
  bool has_slot;  // If not, nothing may be read by slot.
};

TOKENDRAW_DEVICE Place find_place(const Input& input, const Plan& plan, std::uint32_t row) {
  Place place{row, row, 0, row, row, true};
  if (plan.draft_length > 0) {
    place.sequence = row / (plan.draft_length + 1);
    place.step = row % (plan.draft_length + 1);
    if (plan.by_sequence) place.entry = place.slot = place.sequence;
  }
  if (input.slots.index) {
    const std::int32_t slot = input.slots.index[place.entry];
    place.slot = static_cast<std::uint32_t>(slot);
    place.has_slot = slot >= 0 && place.slot < input.slots.count;
  }
  return place;
}

// The functions below clear `is_valid` if they find something out of range. What they return may
// then not be read through.

TOKENDRAW_DEVICE Filters find_filters(const Params& params, const Place& place, bool& is_valid) {
  is_valid &= place.has_slot;
  if (!place.has_slot) return {};
  const Filters filters = filters_at(params, place.slot);
  is_valid &= is_in_range(filters);
  return filters;
}

TOKENDRAW_DEVICE std::uint64_t find_noise_key(const Params& params, const Plan& plan,
                                              const Place& place, bool& is_valid) {
  is_valid &= place.has_slot;
  if (!place.has_slot) return 0;
  const std::int64_t sequence = value_at(params.sequence, place.slot);
  const std::int64_t position = value_at(params.position, place.entry);
  is_valid &= (sequence | position) >> 32 == 0;
  return noise::key(value_at(params.seed, place.slot), static_cast<std::uint32_t>(sequence),
                    static_cast<std::uint32_t>(position) + (plan.by_sequence ? place.step : 0));
}

// The row as the caller gave it, with the first set of summaries.
TOKENDRAW_DEVICE Row find_logits(const Input& input, const Plan& plan, std::uint32_t index,
                                 bool& is_valid) {
  const LogitsView& logits = input.logits;
  Row row{logits.data, logits.dtype, static_cast<std::uint32_t>(logits.vocab_size), plan.tiles,
          plan.summaries + std::size_t{index} * plan.views * kSummarySize * plan.tiles};
  const std::int64_t own = input.logits_row ? std::int64_t{input.logits_row[index]} : index;
  if (static_cast<std::size_t>(own) < logits.rows) {
    row.data = static_cast<const char*>(logits.data) +
               own * logits.row_stride * (logits.dtype == DType::float32 ? 4 : 2);
  } else {
    is_valid = false;
  }
  return row;
}

// The same logits, unedited, with the second set of summaries.
TOKENDRAW_DEVICE Row raw_view(const Row& row) {
  return {row.data, row.dtype, row.size, row.tiles,
          row.maxima + kSummarySize * std::size_t{row.tiles}};
}

TOKENDRAW_DEVICE void find_penalties(const PenaltyState& state, const Plan& plan,
                                     const Place& place, Editor& editor, bool& is_valid) {
  if (!state.prompt.data && !state.counts.data) return;
  const RowPenalties penalties = penalties_at(state, place.slot, is_valid);
  editor.repetition = penalties.repetition;
  editor.presence = penalties.presence;
  editor.frequency = penalties.frequency;
  editor.has_penalties = !penalties.are_neutral();
  if (!editor.has_penalties) return;
  editor.prompt = find_row(state.prompt, place.slot, is_valid);
  editor.counts = find_row(state.counts, place.slot, is_valid);
  editor.drafted = plan.draft + std::size_t{place.sequence} * plan.draft_length;
  editor.drafted_count = place.step;
}

// One row's share of an Edits.
struct FoundEdits {
  Editor editor;
  const TokenEdit* tokens = nullptr;
  std::uint32_t token_count = 0;
  bool are_sorted = false;
};

TOKENDRAW_DEVICE FoundEdits find_edits(const Input& input, const Plan& plan, const Place& place,
                                       bool& is_valid) {
  const Edits& edits = input.edits;
  FoundEdits found;
  found.editor.mask = find_row(edits.mask, place.row, is_valid);
  found.editor.bias = find_row(edits.bias, place.row, is_valid);
  is_valid &= place.has_slot;
  if (place.has_slot) find_penalties(edits.penalties, plan, place, found.editor, is_valid);
  if (!edits.starts) return found;

  const std::int32_t start = edits.starts[place.row], end = edits.starts[place.row + 1];
  is_valid &= start >= 0 && start <= end && static_cast<std::size_t>(end) <= edits.token_count;
  if (!is_valid || start == end) return found;
  found.tokens = edits.tokens + start;
  found.token_count = end - start;
  found.are_sorted = edits.are_sorted;
  const std::size_t first = std::size_t{place.row} * plan.tiles * kTileSize;
  found.editor.patched = plan.patched + first / 32;
  found.editor.patches = plan.patches + first;
  return found;
}

}  // namespace tokendraw::cuda
