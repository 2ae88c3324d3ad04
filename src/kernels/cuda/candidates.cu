// Beam candidates take two launches, because the edits apply to the finished log-softmax.

#include "kernels/cuda/scan.h"
#include "kernels/cuda/select.h"

namespace tokendraw::cuda {
namespace {

struct FindShifts {
  static constexpr int kBlocksPerSm = 4;

  TOKENDRAW_DEVICE static void run(const CandidateJob& job) {
    const Part part = own_part(job.plan);
    Source source = find_source(job.batch.input, job.plan, part.row);
    if (!source.is_valid) return;
    scan(source.raw, part, 1);
    if (!arrives_last(job.plan, part.row)) return;

    const bool is_ok = summarize(source.raw) == RowStatus::ok;
    Shift shift{source.raw.max};  // An infinite maximum tells the next kernel of the failure.
    if (is_ok) {
      const Weights weights(source.raw, 1);
      shift.log_total =
          static_cast<float>(log(weights.to_weight(mass_of_tiles(source.raw, weights))));
    }
    if (thread_index() == 0) job.shifts[part.row] = shift;
  }
};

struct FindCandidates {
  static constexpr int kBlocksPerSm = 2;

  TOKENDRAW_DEVICE static void run(const CandidateJob& job) {
    const CandidateBatch& batch = job.batch;
    const Part part = own_part(job.plan);
    const Source source = find_source(batch.input, job.plan, part.row);
    const Shift shift = source.is_valid ? job.shifts[part.row] : Shift{};
    RowStatus status = !source.is_valid          ? RowStatus::bad_params
                       : shift.max == kInfinity  ? RowStatus::not_finite
                       : shift.max == -kInfinity ? RowStatus::nothing_left
                                                 : RowStatus::ok;
    Row row = second_view(source.raw);
    if (status == RowStatus::ok && !edit_row(source, job.plan, part, shift, row)) {
      status = RowStatus::bad_params;
    }
    if (status == RowStatus::ok) scan(row, part, 0);
    if (!arrives_last(job.plan, part.row)) return;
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

void enqueue(const CandidateJob& job, void* stream) {
  launch<FindShifts>(job.plan.blocks, job, stream);
  launch<FindCandidates>(job.plan.blocks, job, stream);
}

}  // namespace tokendraw::cuda
