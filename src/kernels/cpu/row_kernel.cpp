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

bool is_empty(const RowEdits& edits) {
  return edits.mask.empty() && edits.bias.empty() && edits.tokens.empty() &&
         edits.penalties.mask.empty();
}

// A report on the draw's own distribution needs the whole row's mass, unless a filter cuts first.
bool needs_total(const RowParams& params) {
  const Filters& filters = params.filters;
  return (params.logprobs == LogprobsMode::processed || !params.probs.empty()) &&
         !is_greedy(filters) && filters.top_k == 0 && filters.min_p == 0 &&
         !has_band_filter(filters);
}

RowResult sample_row(const RawRow& logits, const RowParams& params, Scratch& scratch) {
  Row row(logits, params.edits, scratch.edited);
  std::optional<Row> unedited;  // For raw logprobs, if `row` will not do.
  RowResult result;
  if (params.logprobs != LogprobsMode::raw) {
    const bool sums = is_empty(params.edits) && needs_total(params);
    result.status = sums ? row.scan_and_sum(params.filters.temperature) : row.scan();
  } else if (is_empty(params.edits) && !has_band_filter(params.filters)) {
    result.status = row.scan_and_sum(1);
  } else {
    // If the unedited row fails, so does the edited one.
    const RowStatus status = unedited.emplace(logits, RowEdits{}, scratch.raw).scan_and_sum(1);
    result.status = status == RowStatus::ok ? row.scan_after(*unedited) : row.scan();
  }
  if (result.status != RowStatus::ok) return result;
  Row& raw = unedited ? *unedited : row;

  std::ranges::fill(params.probs, 0.0f);
  if (is_greedy(params.filters)) {
    const TokenId best = row.argmax();
    result.token = params.forced_token.value_or(best);
    report_certainty(best, params, result);
    if (params.logprobs == LogprobsMode::raw) report_raw(raw, params, scratch, result);
    for (TokenLogprob& entry : params.top_logprobs.first(result.top_count)) {
      entry.kept = entry.token == best;
    }
    for (TokenLogprob& entry : params.named_logprobs) entry.kept = entry.token == best;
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
  if (params.logprobs == LogprobsMode::raw) report_raw(raw, params, scratch, result);
  const std::span<TokenLogprob> top = params.top_logprobs.first(result.top_count);
  // If the last is kept, that settles all those above it.
  if (!top.empty()) filtered.keeps(row.logit(top.back().token));
  for (TokenLogprob& entry : top) entry.kept = filtered.keeps(row.logit(entry.token));
  for (TokenLogprob& entry : params.named_logprobs) {
    const float logit = row.logit(entry.token);
    entry.kept = logit > -kInfinity && filtered.keeps(logit);
  }
  return result;
}

CandidateResult candidate_row(const RawRow& logits, const CandidateRow& request, Scratch& scratch) {
  Row raw(logits, {}, scratch.raw);
  Shift log_softmax;
  if (!request.is_normalized) {
    if (const RowStatus status = raw.scan_and_sum(1); status != RowStatus::ok) return {status};
    log_softmax = {raw.max(), static_cast<float>(std::log(total_mass(raw, 1, kNoFloor, scratch)))};
  }
  Row scores(logits, request.edits, scratch.edited, log_softmax);
  const RowStatus status = request.is_normalized ? scores.scan() : scores.scan_after(raw);
  if (status != RowStatus::ok) return {status};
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
