// Beam candidates take two launches, because the edits apply to the finished log-softmax.

#include "kernels/cuda/scan.h"
#include "kernels/cuda/select.h"

namespace tokendraw::cuda {
namespace {

struct FindShifts {
  static constexpr int kBlocksPerSm = 4;

  TOKENDRAW_DEVICE static void run(const CandidateArgs& args) {
    const Part part = own_part(args.plan);
    Source source = find_source(args.batch.input, args.plan, part.row);
    if (!source.is_valid) return;
    scan(source.raw, part, 1);
    if (!arrives_last(args.plan, part.row)) return;

    const bool is_ok = summarize(source.raw) == RowStatus::ok;
    Shift shift{source.raw.max};  // An infinite maximum tells the next kernel of the failure.
    if (is_ok) {
      const Weights weights(source.raw, 1);
      shift.log_total =
          static_cast<float>(log(weights.to_weight(mass_of_tiles(source.raw, weights))));
    }
    if (thread_index() == 0) args.shifts[part.row] = shift;
  }
};

struct FindCandidates {
  static constexpr int kBlocksPerSm = 2;

  TOKENDRAW_DEVICE static void run(const CandidateArgs& args) {
    const CandidateBatch& batch = args.batch;
    const Part part = own_part(args.plan);
    const Source source = find_source(batch.input, args.plan, part.row);
    const Shift shift = source.is_valid ? args.shifts[part.row] : Shift{};
    RowStatus status = !source.is_valid          ? RowStatus::bad_params
                       : shift.max == kInfinity  ? RowStatus::not_finite
                       : shift.max == -kInfinity ? RowStatus::nothing_left
                                                 : RowStatus::ok;
    Row row = second_view(source.raw);
    if (status == RowStatus::ok && !edit_row(source, args.plan, part, shift, row)) {
      status = RowStatus::bad_params;
    }
    if (status == RowStatus::ok) scan(row, part, 0);
    if (!arrives_last(args.plan, part.row)) return;
    if (status == RowStatus::ok) status = summarize(row);

    const auto wanted = static_cast<std::uint32_t>(batch.count);
    const std::size_t start = part.row * batch.count;
    TokenId* tokens = batch.tokens + start;
    float* scores = batch.scores + start;
    const std::uint32_t count =
        status == RowStatus::ok ? top_tokens(row, kNoFloor, wanted, tokens, scores) : 0;
    for (std::uint32_t i = thread_index(); i < wanted; i += kThreads) {
      if (i >= count) tokens[i] = -1, scores[i] = -kInfinity;
      batch.logprobs[start + i] = i < count ? shift(source.raw.logit(tokens[i])) : -kInfinity;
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
