// Beam candidates take two launches, because the edits apply to the finished log-softmax.

#include "kernels/cuda/scan.h"
#include "kernels/cuda/top_tokens.h"

namespace tokendraw::cuda {
namespace {

struct FindShifts {
  static constexpr int kBlocksPerSm = 4;

  TOKENDRAW_DEVICE static void run(const CandidateArgs& args) {
    const Part part = own_part(args.plan);
    bool is_valid = true;
    Row raw = raw_view(find_logits(args.batch.input, args.plan, part.row, is_valid));
    plan_scan(raw, args.plan, 1);
    if (is_valid) {
      scan(raw, part);
    } else {
      skip_scan(raw, part);
    }
    if (!arrives_last(args.plan, part)) return;

    const bool is_ok = summarize(raw) == RowStatus::ok;
    Shift shift{raw.max};  // A maximum that is not finite tells the next kernel of the failure.
    if (is_ok) {
      const Weights weights(raw, 1);
      shift.log_total = static_cast<float>(log(weights.to_weight(mass_of_tiles(raw, weights))));
    }
    if (!is_sealed(raw)) shift.max = NAN;
    if (thread_index() == 0) args.shifts[part.row] = shift;
  }
};

struct FindCandidates {
  static constexpr int kBlocksPerSm = 2;

  TOKENDRAW_DEVICE static void run(const CandidateArgs& args) {
    const CandidateBatch& batch = args.batch;
    const Part part = own_part(args.plan);
    bool is_valid = true;
    Row row = find_logits(batch.input, args.plan, part.row, is_valid);
    const Place place = find_place(batch.input, args.plan, part.row);
    FoundEdits edits = find_edits(batch.input, args.plan, place, is_valid);
    const Shift shift = args.shifts[part.row];
    edits.editor.shift = shift;
    RowStatus status = !is_valid || std::isnan(shift.max) ? RowStatus::bad_params
                       : shift.max == kInfinity           ? RowStatus::not_finite
                       : shift.max == -kInfinity          ? RowStatus::nothing_left
                                                          : RowStatus::ok;
    const bool is_scanned = status == RowStatus::ok;
    // If another call is at work in this workspace, no block may turn out to be the last.
    if (part.first_tile == 0 && thread_index() == 0) batch.status[part.row] = RowStatus::bad_params;
    plan_scan(row, args.plan, 0);
    if (is_scanned) {
      const bool has_valid_edits = plan_edits(row, part, edits);
      scan(row, part, has_valid_edits);
    } else {
      skip_scan(row, part);
    }
    if (!arrives_last(args.plan, part)) return;
    if (is_scanned) status = summarize(row);

    const auto wanted = static_cast<std::uint32_t>(batch.count);
    const std::size_t start = part.row * batch.count;
    TokenId* tokens = batch.tokens + start;
    float* scores = batch.scores + start;
    std::uint32_t count =
        status == RowStatus::ok ? top_tokens(row, kNoFloor, wanted, tokens, scores) : 0;
    if (is_scanned) status = check_seals(row, status);
    if (status != RowStatus::ok) count = 0;
    for (std::uint32_t i = thread_index(); i < wanted; i += kThreads) {
      if (i >= count) tokens[i] = -1, scores[i] = -kInfinity;
      batch.logprobs[start + i] = i < count ? shift(row.raw_logit(tokens[i])) : -kInfinity;
    }
    if (thread_index() == 0) batch.status[part.row] = status;
  }
};

}  // namespace

void enqueue(const CandidateArgs& args, void* stream) {
  launch<FindShifts>(args.plan.blocks, args, stream);
  launch<FindCandidates>(args.plan.blocks, args, stream);
}

}  // namespace tokendraw::cuda
