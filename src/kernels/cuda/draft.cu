// Draft checks. Every row has been drawn; rejection sampling replaces those draws, and then each
// sequence keeps its tokens up to the first that differs from the draft.

#include "kernels/cuda/probs.h"
#include "kernels/rejection_math.h"

namespace tokendraw::cuda {
namespace {

// Above batch.length if it is out of range.
TOKENDRAW_DEVICE std::size_t draft_length(const DraftBatch& batch, std::size_t sequence) {
  return batch.lengths ? static_cast<std::size_t>(batch.lengths[sequence]) : batch.length;
}

// What the blocks of a row that has a draft token know of it. The target's probabilities are p, and
// the draft's are q.
struct DraftRow {
  TOKENDRAW_DEVICE DraftRow(const DraftArgs& args, const Place& place)
      : size(static_cast<std::uint32_t>(args.batch.input.logits.vocab_size)),
        p(args.batch.input, args.plan, place, args.kept[place.row]),
        q(args.batch.draft_probs + std::size_t{place.row - place.sequence} * size),
        sums(args.tile_sums + std::size_t{place.row} * 2 * args.plan.tiles) {}

  // Sums term(p, q) over each tile of a part, in an order that does not depend on the split.
  template <typename Term, typename Store>
  TOKENDRAW_DEVICE void sum_tiles(const Part& part, Term term, Store store) const {
    for (std::uint32_t start = part.first_tile; start < part.end_tile; start += kTeams) {
      const std::uint32_t tile = start + thread_index() / kTeamSize;
      decltype(term(0, 0)) total{};
      if (tile < part.end_tile) {
        float target[Strip::kSize], drafted[Strip::kSize];
        load_numbers(q, size, own_strip(tile), 0.0f, drafted);
        p.of_strip(own_strip(tile), target);
        TOKENDRAW_UNROLL
        for (std::uint32_t i = 0; i < Strip::kSize; ++i)
          total = total + term(target[i], drafted[i]);
      }
      total = reduce_lanes<kTeamSize>(total, Plus{});
      if (tile < part.end_tile && thread_index() % kTeamSize == 0) store(tile, total);
    }
  }

  std::uint32_t size;
  RowProbs p;
  const float* q;
  double* sums;  // [2][tiles]
};

TOKENDRAW_DEVICE double total_of(const double* values, std::uint32_t count) {
  double total = 0;
  for (std::uint32_t i = thread_index(); i < count; i += kThreads) total += values[i];
  return sum(total);
}

// Sums p and q, and tests the draft token.
struct Test {
  static constexpr int kBlocksPerSm = 2;

  struct Sums {
    double p;
    double q;

    TOKENDRAW_DEVICE Sums operator+(Sums other) const { return {p + other.p, q + other.q}; }
  };

  TOKENDRAW_DEVICE static void run(const DraftArgs& args) {
    const DraftBatch& batch = args.batch;
    const Plan& plan = args.plan;
    const Part part = own_part(plan);
    const Place place = find_place(batch.input, plan, part.row);
    if (place.step == batch.length) return;
    const DraftRow row(args, place);
    const bool has_draft = place.step < draft_length(batch, place.sequence);
    if (has_draft) {
      row.sum_tiles(
          part, [](float p, float q) { return Sums{p, q >= 0 ? q : kInfinity}; },
          [&](std::uint32_t tile, Sums sums) {
            row.sums[tile] = sums.p, row.sums[plan.tiles + tile] = sums.q;
          });
    }
    if (!arrives_last(plan, part)) return;

    Verdict verdict;
    if (has_draft) {
      const double p_sum = total_of(row.sums, plan.tiles);
      const double q_sum = total_of(row.sums + plan.tiles, plan.tiles);
      const auto draft = static_cast<std::uint32_t>(batch.draft[part.row - place.sequence]);
      verdict.has_bad_probs =
          draft >= row.size || fabs(q_sum - 1) > rejection::kSumTolerance || row.q[draft] == 0;
      // A greedy row keeps its draw, and one that failed its status.
      if (!verdict.has_bad_probs && args.kept[part.row].floor < kInfinity) {
        bool is_valid = true;  // The draw has checked.
        const std::uint64_t key = find_noise_key(batch.params, plan, place, is_valid);
        verdict.scale = p_sum / q_sum;
        verdict.is_rejected =
            rejection::rejects(key, row.p.of_token(draft), row.q[draft], verdict.scale);
        verdict.uniform = noise::uniform(key, rejection::kResidualIndex);
        if (thread_index() == 0) args.tokens[part.row] = static_cast<TokenId>(draft);
      }
    }
    if (thread_index() == 0) args.verdicts[part.row] = verdict;
  }
};

// Replaces a rejected token with a draw from max(p - scale * q, 0), in the order of ids.
struct Redraw {
  static constexpr int kBlocksPerSm = 2;

  TOKENDRAW_DEVICE static void run(const DraftArgs& args) {
    const Plan& plan = args.plan;
    const Part part = own_part(plan);
    const Place place = find_place(args.batch.input, plan, part.row);
    if (place.step == args.batch.length) return;
    const DraftRow row(args, place);
    const Verdict verdict = args.verdicts[part.row];
    const auto excess = [&](float p, float q) { return rejection::excess(p, q, verdict.scale); };
    if (verdict.is_rejected) {
      row.sum_tiles(part, excess, [&](std::uint32_t tile, double sum) { row.sums[tile] = sum; });
    }
    if (!arrives_last(plan, part) || !verdict.is_rejected) return;

    double left = verdict.uniform * total_of(row.sums, plan.tiles);
    const std::int32_t tile =
        find_draw(0, plan.tiles, left, [&](std::uint32_t each) { return row.sums[each]; });
    // With no residual, p equals q but for rounding, and the draft stands.
    if (tile < 0) return;
    const TokenId token =
        find_draw(tile * kTileSize, lesser(row.size, (tile + 1) * kTileSize), left,
                  [&](std::uint32_t each) { return excess(row.p.of_token(each), row.q[each]); });
    if (token >= 0 && thread_index() == 0) args.tokens[part.row] = token;
  }

  // The index at which the running sum of mass_of passes `left`, which loses the mass before it, or
  // -1 if there is no mass. Each warp sums a part of the range, which then narrows to one part.
  template <typename MassOf>
  TOKENDRAW_DEVICE static std::int32_t find_draw(std::uint32_t start, std::uint32_t end,
                                                 double& left, MassOf mass_of) {
    do {
      const std::uint32_t share = (end - start + kWarps - 1) / kWarps;
      const std::uint32_t own_start = start + warp_index() * share;
      const std::uint32_t own_end = lesser(end, own_start + share);
      double mass = 0;
      for (std::uint32_t i = own_start + lane_index(); i < own_end; i += kWarpSize) {
        mass += mass_of(i);
      }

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
    return static_cast<std::int32_t>(start);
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
                !(args.verdicts && args.verdicts[first_row + i].has_bad_probs);
    }
    RowStatus status = goes_on ? RowStatus::ok : RowStatus::bad_params;
    std::int32_t accepted = 0;
    for (std::size_t i = 0; i <= batch.length; ++i) {
      const TokenId token = goes_on ? args.tokens[first_row + i] : -1;
      if (goes_on) status = args.status[first_row + i];
      batch.tokens[first_row + i] = token;
      goes_on = goes_on && status == RowStatus::ok && i < length && token == draft[i];
      accepted += goes_on;
    }
    if (status != RowStatus::ok) batch.tokens[first_row + accepted] = batch.fallback_token;
    batch.status[sequence] = status;
    batch.accepted[sequence] = accepted;
  }
};

}  // namespace

void enqueue(const DraftArgs& args, void* stream) {
  const auto length = static_cast<std::uint32_t>(args.batch.length);
  const auto sequences = static_cast<std::uint32_t>(args.batch.input.rows / (length + 1));
  if (args.verdicts) {
    launch<Test>(args.plan.blocks, args, stream);
    launch<Redraw>(args.plan.blocks, args, stream);
  }
  launch<Accept>((sequences + kThreads - 1) / kThreads, args, stream);
}

}  // namespace tokendraw::cuda
