// One launch draws a batch. The blocks of a row scan a part each, and the last to finish draws.
// `probs` takes a second launch, so that all the blocks can write them.

#include "kernels/cuda/band.h"
#include "kernels/cuda/draw.h"
#include "kernels/cuda/probs.h"
#include "kernels/cuda/report.h"
#include "kernels/cuda/scan.h"

namespace tokendraw::cuda {
namespace {

// Without edits, reports or band filters the kernel needs fewer registers, so more blocks can be
// reading at once.
template <bool kIsFull>
struct Sample {
  static constexpr int kBlocksPerSm = kIsFull ? 2 : 3;

  TOKENDRAW_DEVICE static void run(const SampleArgs& args) {
    const SampleBatch& batch = args.batch;
    const Plan& plan = args.plan;
    const Part part = own_part(plan);
    const Place place = find_place(batch.input, plan, part.row);
    bool is_valid = true;
    Row row = find_logits(batch.input, plan, part.row, is_valid);
    const Filters filters = find_filters(batch.params, place, is_valid);
    // Now, beside the other loads: the last block would wait for it alone.
    const std::uint64_t key = find_noise_key(batch.params, plan, place, is_valid);
    if (thread_index() == 0) shared().filters = filters, shared().noise_key = key;
    const TokenId token = is_forced(args) ? batch.forced_tokens[part.row] : 0;
    is_valid &= static_cast<std::uint32_t>(token) < row.size;
    const FoundEdits edits =
        kIsFull ? find_edits(batch.input, plan, place, is_valid) : FoundEdits{};
    // If another call is at work in this workspace, no block may turn out to be the last.
    if (part.first_tile == 0) {
      write_result(args, part.row, RowStatus::bad_params, batch.fallback_token);
    }

    const bool needs_sums = !is_greedy(filters) && starts_from_whole_row(filters, row.size) &&
                            (filters.top_p < 1 || needs_total(args));
    plan_scan(row, plan, needs_sums ? filters.temperature : 0);
    if (is_valid) {
      const bool has_valid_edits = !kIsFull || plan_edits(row, part, edits);
      scan(row, part, has_valid_edits);
      if (kIsFull && batch.logprobs && !is_processed(batch)) {
        Row raw = raw_view(row);
        plan_scan(raw, plan, 1);
        scan(raw, part);
      }
    } else {
      skip_scan(row, part);
    }
    if (!arrives_last(plan, part)) return;
    if (!is_valid) return fail(args, part.row, RowStatus::bad_params);
    draw(args, part.row, row, token);
  }

  TOKENDRAW_DEVICE static bool is_forced(const SampleArgs& args) {
    return kIsFull && args.batch.forced_tokens;
  }

  TOKENDRAW_DEVICE static bool needs_total(const SampleArgs& args) {
    return kIsFull && (args.kept || is_processed(args.batch));
  }

  TOKENDRAW_DEVICE static void draw(const SampleArgs& args, std::uint32_t index, Row& row,
                                    TokenId token) {
    const SampleBatch& batch = args.batch;
    const Filters& filters = shared().filters;
    RowStatus status = summarize(row);
    Kept kept;
    if (status == RowStatus::ok && is_greedy(filters)) {
      kept.only = argmax(row);
      if (!is_forced(args)) token = kept.only;
    } else if (status == RowStatus::ok) {
      if (kIsFull && kernels::has_band_filter(filters)) {
        const Filters left = narrow(row, filters, shared().noise_key);
        sync_block();
        if (thread_index() == 0) shared().filters = left;
        sync_block();
      }
      FilteredRow filtered(row, filters);
      if (!is_forced(args)) token = filtered.draw(shared().noise_key);
      if (needs_total(args) || (kIsFull && batch.top_kept != nullptr)) {
        kept = {-1, filtered.floor(), row.band, row.max, filters.temperature};
        if (needs_total(args)) kept.total = total_weight(row, kept.floor, filters.temperature);
      }
    }
    // Only logits that changed since the scan can leave a draw with no token.
    if (token < 0) status = RowStatus::bad_params;
    status = check_seals(row, status);
    if (status != RowStatus::ok) return fail(args, index, status);

    write_result(args, index, status, token, kept);
    if (kIsFull && batch.logprobs) report(batch, index, row, kept, token);
  }

  TOKENDRAW_DEVICE static void fail(const SampleArgs& args, std::uint32_t index, RowStatus status) {
    write_result(args, index, status, args.batch.fallback_token);
    if (kIsFull && args.batch.logprobs) report_failure(args.batch, index);
  }

  TOKENDRAW_DEVICE static void write_result(const SampleArgs& args, std::uint32_t index,
                                            RowStatus status, TokenId token,
                                            const Kept& kept = {}) {
    if (thread_index() != 0) return;
    args.batch.tokens[index] = token;
    args.batch.status[index] = status;
    if (kIsFull && args.kept) args.kept[index] = kept;
  }
};

struct WriteProbs {
  static constexpr int kBlocksPerSm = 3;

  TOKENDRAW_DEVICE static void run(const SampleArgs& args) {
    const Input& input = args.batch.input;
    const auto size = static_cast<std::uint32_t>(input.logits.vocab_size);
    const Part part = own_part(args.plan);
    const RowProbs row(input, args.plan, find_place(input, args.plan, part.row),
                       args.kept[part.row]);
    for (std::uint32_t tile = part.first_tile + thread_index() / kTeamSize; tile < part.end_tile;
         tile += kTeams) {
      float probs[Strip::kSize];
      row.of_strip(own_strip(tile), probs);
      store_numbers(probs, own_strip(tile), args.batch.probs + std::size_t{part.row} * size, size);
    }
  }
};

}  // namespace

void enqueue(const SampleArgs& args, void* stream) {
  const SampleBatch& batch = args.batch;
  const Edits& edits = batch.input.edits;
  const bool has_edits = edits.mask.data || edits.bias.data || edits.starts ||
                         edits.penalties.prompt.data || edits.penalties.counts.data;
  if (has_edits || args.kept || batch.logprobs || batch.forced_tokens ||
      has_rare_filters(batch.params)) {
    launch<Sample<true>>(args.plan.blocks, args, stream);
  } else {
    launch<Sample<false>>(args.plan.blocks, args, stream);
  }
  if (batch.probs) launch<WriteProbs>(args.plan.blocks, args, stream);
}

}  // namespace tokendraw::cuda
