// One launch draws a batch. The blocks of a row scan a part each, and the last to finish draws.

#include "kernels/cuda/band.h"
#include "kernels/cuda/draw.h"
#include "kernels/cuda/report.h"
#include "kernels/cuda/scan.h"

namespace tokendraw::cuda {
namespace {

// Without reports the kernel needs fewer registers, so more blocks can be reading at once.
template <bool kReports>
struct Sample {
  static constexpr int kBlocksPerSm = kReports ? 2 : 3;

  TOKENDRAW_DEVICE static void run(const SampleArgs& args) {
    const SampleBatch& batch = args.batch;
    const Part part = own_part(args.plan);
    const Source source = find_source(batch.input, args.plan, part.row);
    Filters filters = find_filters(batch.params, part.row);
    TokenId token = batch.forced_tokens ? batch.forced_tokens[part.row] : 0;
    if (!source.is_valid || !is_in_range(filters) ||
        static_cast<std::uint32_t>(token) >= source.raw.size) {
      if (part.first_tile == 0) fail(batch, part.row, RowStatus::bad_params);
      return;
    }

    Row row = second_view(source.raw);
    const bool has_valid_edits = !source.has_edits() || edit_row(source, args.plan, part, {}, row);
    const bool needs_sums = !is_greedy(filters) && is_top_p_alone(filters, row.size);
    scan(row, part, needs_sums ? filters.temperature : 0);
    if (kReports && batch.logprobs && batch.logprobs_mode == LogprobsMode::raw) {
      scan(source.raw, part, 1);
    }
    if (!arrives_last(args.plan, part.row)) return;

    RowStatus status = summarize(row);
    if (!has_valid_edits && status != RowStatus::not_finite) status = RowStatus::bad_params;
    if (status != RowStatus::ok) return fail(batch, part.row, status);

    Kept kept;
    if (is_greedy(filters)) {
      kept.only = argmax(row);
      if (!batch.forced_tokens) token = kept.only;
    } else {
      const std::uint64_t key = noise_key(batch.params, part.row);
      if (kernels::has_band_filter(filters)) filters = narrow(row, filters, key);
      FilteredRow filtered(row, filters);
      if (!batch.forced_tokens) token = filtered.draw(key);
      if (kReports && needs_floor(batch)) kept = {-1, filtered.floor(), filters.temperature};
    }
    if (thread_index() == 0) batch.tokens[part.row] = token, batch.status[part.row] = status;
    if (kReports) report(batch, part.row, source.raw, row, kept, token);
  }

  TOKENDRAW_DEVICE static bool needs_floor(const SampleBatch& batch) {
    return batch.probs || batch.top_kept || batch.logprobs_mode == LogprobsMode::processed;
  }

  TOKENDRAW_DEVICE static void fail(const SampleBatch& batch, std::uint32_t row, RowStatus status) {
    if (thread_index() == 0) batch.tokens[row] = -1, batch.status[row] = status;
    if (kReports) report_failure(batch, row);
  }
};

}  // namespace

void enqueue(const SampleArgs& args, void* stream) {
  if (args.batch.probs || args.batch.logprobs) {
    launch<Sample<true>>(args.plan.blocks, args, stream);
  } else {
    launch<Sample<false>>(args.plan.blocks, args, stream);
  }
}

}  // namespace tokendraw::cuda
