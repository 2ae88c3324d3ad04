#include "engine/prompt_scores.h"

#include <utility>

#include "decode/named_logprobs.h"
#include "engine/handover.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {

RowStatus score_tokens(const Pass& pass, const LogitsView& logits,
                       std::span<const ScoredToken> tokens, std::size_t top_count,
                       std::span<const TokenLogprob> named) {
  std::vector<std::vector<TokenLogprob>> each_named(tokens.size(), {named.begin(), named.end()});
  std::vector<RowParams> rows;
  rows.reserve(tokens.size());
  for (const auto& [row, record] : tokens) {
    record->top.resize(top_count);
    rows.push_back({.logits_row = row,
                    .forced_token = record->token,
                    .logprobs = LogprobsMode::raw,
                    .top_logprobs = record->top,
                    .named_logprobs = each_named[rows.size()]});
  }
  std::vector<RowResult> results(rows.size());
  pass.sample(logits, rows, results);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (results[i].status != RowStatus::ok) return results[i].status;
    tokens[i].record->logprob = results[i].logprob;
    tokens[i].record->rank = results[i].rank;
    tokens[i].record->top.resize(results[i].top_count);
    tokens[i].record->named_count = decode::append_named(tokens[i].record->top, each_named[i]);
  }
  return RowStatus::ok;
}

PromptScores::PromptScores(const PreparedRequest& prepared)
    : prepared_(prepared),
      end_(prepared.params.prompt_logprobs || prepared.params.return_context_logits.value_or(false)
               ? prepared.prompt.size()
               : 0) {}

RowStatus PromptScores::take(const Pass& pass, std::size_t first_row, std::size_t count,
                             Output& output) {
  if (prepared_.params.return_context_logits.value_or(false)) {
    logits_.reserve(end_ * pass.logits.vocab_size);
    for (std::size_t i = 0; i < count; ++i) {
      const std::span<const float> row = pass.row(first_row + i);
      logits_.insert(logits_.end(), row.begin(), row.end());
    }
  }
  if (const auto top_count = prepared_.params.prompt_logprobs) {
    logprobs_.resize(end_, {.token = prepared_.prompt.front()});
    std::vector<ScoredToken> tokens;
    for (std::size_t i = 0, next = position_ + 1; i < count && next < end_; ++i, ++next) {
      logprobs_[next].token = prepared_.prompt[next];
      tokens.push_back({first_row + i, &logprobs_[next]});
    }
    const RowStatus status = score_tokens(pass, pass.logits, tokens, *top_count);
    if (status != RowStatus::ok) return status;
  }
  position_ += count;
  if (done()) {
    output.prompt_logprobs = std::move(logprobs_);
    output.context_logits = std::move(logits_);
  }
  return RowStatus::ok;
}

void PromptScores::adopt(const Handover& handover, Output& output) {
  const PromptScoring wanted = PromptScoring::of(prepared_.params);
  const char* problem = "needs the same value in the request that read the prompt";
  if (wanted.logprobs && wanted.logprobs != handover.scoring.logprobs) {
    throw InvalidRequest("prompt_logprobs", problem);
  }
  if (wanted.logits && !handover.scoring.logits) {
    throw InvalidRequest("return_context_logits", problem);
  }
  if (wanted.logprobs) output.prompt_logprobs = handover.prompt_logprobs;
  if (wanted.logits) output.context_logits = handover.context_logits;
  position_ = end_;
}

}  // namespace tokendraw::engine
