// Draft checks. Every row has been drawn; rejection sampling replaces those draws, and then each
// sequence keeps its tokens up to the first that differs from the draft.

#include "kernels/cuda/draw.h"
#include "kernels/rejection_math.h"

namespace tokendraw::cuda {
namespace {

// Above batch.length if it is out of range.
TOKENDRAW_DEVICE std::size_t draft_length(const DraftBatch& batch, std::size_t sequence) {
  return batch.lengths ? static_cast<std::size_t>(batch.lengths[sequence]) : batch.length;
}

// One block for each draft token.
struct Reject {
  static constexpr int kBlocksPerSm = 2;

  TOKENDRAW_DEVICE static void run(const DraftArgs& args) {
    const DraftBatch& batch = args.batch;
    const auto size = static_cast<std::uint32_t>(batch.input.logits.vocab_size);
    const auto length = static_cast<std::uint32_t>(batch.length);
    const std::uint32_t sequence = block_index() / length, row = block_index() + sequence;
    if (block_index() % length >= draft_length(batch, sequence)) return;
    const auto draft = static_cast<std::uint32_t>(batch.draft[block_index()]);
    const float* p = args.probs + std::size_t{row} * size;
    const float* q = batch.draft_probs + std::size_t{block_index()} * size;

    double p_sum = 0, q_sum = 0;
    for (std::uint32_t token = thread_index(); token < size; token += kThreads) {
      p_sum += p[token];
      q_sum += q[token] >= 0 ? q[token] : kInfinity;
    }
    p_sum = sum(p_sum);
    q_sum = sum(q_sum);
    const bool has_bad_probs =
        draft >= size || fabs(q_sum - 1) > rejection::kSumTolerance || q[draft] == 0;
    if (thread_index() == 0) args.has_bad_probs[row] = has_bad_probs;
    if (has_bad_probs || args.status[row] != RowStatus::ok) return;
    if (is_greedy(find_filters(batch.params, row))) return;

    const double scale = p_sum / q_sum;
    const std::uint64_t key = noise_key(batch.params, row);
    auto token = static_cast<TokenId>(draft);
    if (rejection::rejects(key, p[draft], q[draft], scale)) {
      const TokenId other =
          draw_residual(p, q, size, scale, noise::uniform(key, rejection::kResidualIndex));
      // With no residual, p equals q but for rounding, and the draft stands.
      if (other >= 0) token = other;
    }
    if (thread_index() == 0) args.tokens[row] = token;
  }

  // Draws from max(p - scale * q, 0) in the order of ids, or returns -1 if that is 0 everywhere.
  // Each warp sums a part of the range, which then narrows to the part that holds the draw.
  TOKENDRAW_DEVICE static TokenId draw_residual(const float* p, const float* q, std::uint32_t size,
                                                double scale, double uniform) {
    std::uint32_t start = 0, end = size;
    double left = -1;
    do {
      const std::uint32_t share = (end - start + kWarps - 1) / kWarps;
      const std::uint32_t own_start = start + warp_index() * share;
      const std::uint32_t own_end = lesser(end, own_start + share);
      double mass = 0;
      for (std::uint32_t token = own_start + lane_index(); token < own_end; token += kWarpSize) {
        mass += rejection::excess(p[token], q[token], scale);
      }
      if (left < 0) left = uniform * sum(mass);

      std::uint32_t chosen = kWarps;
      double passed = 0, before = 0;
      share_between_warps(reduce_lanes<kWarpSize>(mass, Plus{}),
                          [&](std::uint32_t warp, double part) {
                            if (part > 0 && passed <= left) chosen = warp, before = passed;
                            passed += part;
                          });
      if (chosen == kWarps) return -1;
      left -= before;
      start += chosen * share;
      end = lesser(end, start + share);
    } while (end - start > 1);
    return static_cast<TokenId>(start);
  }
};

// One thread for each sequence.
struct Accept {
  static constexpr int kBlocksPerSm = 1;

  TOKENDRAW_DEVICE static void run(const DraftArgs& args) {
    const DraftBatch& batch = args.batch;
    const std::size_t sequence = block_index() * kThreads + thread_index();
    const std::size_t first_row = sequence * (batch.length + 1);
    if (first_row >= batch.input.rows) return;
    const TokenId* draft = batch.draft + sequence * batch.length;
    const std::size_t length = draft_length(batch, sequence);

    bool goes_on = length <= batch.length;
    for (std::size_t i = 0; goes_on && i < length; ++i) {
      goes_on = static_cast<std::size_t>(draft[i]) < batch.input.logits.vocab_size &&
                !(args.has_bad_probs && args.has_bad_probs[first_row + i]);
    }
    RowStatus status = goes_on ? RowStatus::ok : RowStatus::bad_params;
    std::int32_t accepted = 0;
    for (std::size_t i = 0; i <= batch.length; ++i) {
      const TokenId token = goes_on ? args.tokens[first_row + i] : -1;
      if (goes_on) status = args.status[first_row + i];
      batch.tokens[first_row + i] = token;
      goes_on = goes_on && i < length && token == draft[i];
      accepted += goes_on;
    }
    batch.status[sequence] = status;
    batch.accepted[sequence] = accepted;
  }
};

}  // namespace

void enqueue(const DraftArgs& args, void* stream) {
  const auto length = static_cast<std::uint32_t>(args.batch.length);
  const auto sequences = static_cast<std::uint32_t>(args.batch.input.rows / (length + 1));
  if (args.batch.draft_probs && length > 0) launch<Reject>(sequences * length, args, stream);
  launch<Accept>((sequences + kThreads - 1) / kThreads, args, stream);
}

}  // namespace tokendraw::cuda
