#include "kernels/cpu/targets.h"

#include "kernels/cpu/row_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_kernel.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/cpu/band-inl.h"
#include "kernels/cpu/draw-inl.h"
#include "kernels/cpu/report-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

RowResult sample_row(const RawRow& logits, const RowParams& params, Scratch& scratch) {
  Row row(logits, params.edits, scratch.edited);
  RowResult result{row.scan()};
  if (result.status != RowStatus::ok) return result;

  std::ranges::fill(params.probs, 0.0f);
  if (is_greedy(params.filters)) {
    const TokenId best = row.argmax();
    result.token = params.forced_token.value_or(best);
    report_certainty(best, params, result);
    if (params.logprobs == LogprobsMode::raw) report_raw(logits, row, params, scratch, result);
    for (TokenLogprob& entry : params.top_logprobs.first(result.top_count)) {
      entry.kept = entry.token == best;
    }
    return result;
  }

  const std::uint64_t key = noise::key(params.seed, params.sequence, params.position);
  const Filters filters =
      has_band_filter(params.filters) ? narrow(row, params.filters, key, scratch) : params.filters;
  FilteredRow filtered(row, filters, scratch);
  result.token = params.forced_token ? *params.forced_token : filtered.draw(key);
  if (params.logprobs == LogprobsMode::processed || !params.probs.empty()) {
    report_processed(row, filtered.floor(), params, scratch, result);
  }
  if (params.logprobs == LogprobsMode::raw) report_raw(logits, row, params, scratch, result);
  for (TokenLogprob& entry : params.top_logprobs.first(result.top_count)) {
    entry.kept = row.logit(entry.token) >= filtered.floor();
  }
  return result;
}

CandidateResult candidate_row(const RawRow& logits, const CandidateRow& request, Scratch& scratch) {
  Shift log_softmax;
  if (!request.is_normalized) {
    Row raw(logits, {}, scratch.raw);
    if (const RowStatus status = raw.scan(); status != RowStatus::ok) return {status};
    log_softmax = {raw.max(), static_cast<float>(Distribution(raw, 1, kNoFloor).log_total())};
  }
  Row scores(logits, request.edits, scratch.edited, log_softmax);
  if (const RowStatus status = scores.scan(); status != RowStatus::ok) return {status};
  const auto best = top_tokens(scores, kNoFloor, request.best, &Candidate::score, scratch);
  for (Candidate& candidate : best) {
    candidate.logprob = log_softmax(read_logit(logits.data, logits.dtype, candidate.token));
  }
  return {RowStatus::ok, best.size()};
}

const char* this_target() { return hwy::TargetName(HWY_TARGET); }

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::kernels {

HWY_EXPORT(sample_row);
HWY_EXPORT(candidate_row);
HWY_EXPORT(this_target);

RowResult run_row(const RawRow& logits, const RowParams& params, Scratch& scratch) {
  return HWY_DYNAMIC_DISPATCH(sample_row)(logits, params, scratch);
}

CandidateResult run_row(const RawRow& logits, const CandidateRow& request, Scratch& scratch) {
  return HWY_DYNAMIC_DISPATCH(candidate_row)(logits, request, scratch);
}

const char* target_name() { return HWY_DYNAMIC_DISPATCH(this_target)(); }

}  // namespace tokendraw::kernels
#endif
