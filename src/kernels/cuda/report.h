// What a caller may ask for beside the token: logprobs and ranks.
#pragma once

#include "kernels/cuda/input.h"
#include "kernels/cuda/top_tokens.h"

namespace tokendraw::cuda {

TOKENDRAW_DEVICE bool is_processed(const SampleBatch& batch) {
  return batch.logprobs && batch.logprobs_mode == LogprobsMode::processed;
}

// Fills a row's top logprobs from `start` on with nothing.
TOKENDRAW_DEVICE void pad_top(const SampleBatch& batch, std::uint32_t index, std::uint32_t start) {
  for (std::size_t i = start + thread_index(); i < batch.top_count; i += kThreads) {
    const std::size_t place = index * batch.top_count + i;
    batch.top_tokens[place] = -1;
    batch.top_logprobs[place] = -kInfinity;
    if (batch.top_kept) batch.top_kept[place] = false;
  }
}

TOKENDRAW_DEVICE void write_logprob(const SampleBatch& batch, std::uint32_t index, float logprob,
                                    std::uint32_t rank) {
  if (thread_index() != 0) return;
  batch.logprobs[index] = logprob;
  if (batch.ranks) batch.ranks[index] = static_cast<std::int32_t>(rank);
}

TOKENDRAW_DEVICE void report_failure(const SampleBatch& batch, std::uint32_t index) {
  write_logprob(batch, index, -kInfinity, 0);
  pad_top(batch, index, 0);
}

TOKENDRAW_DEVICE void report_certainty(const SampleBatch& batch, std::uint32_t index, TokenId only,
                                       TokenId token) {
  write_logprob(batch, index, token == only ? 0 : -kInfinity, token == only ? 1 : 2);
  pad_top(batch, index, 1);
  if (thread_index() != 0 || batch.top_count == 0) return;
  batch.top_tokens[index * batch.top_count] = only;
  batch.top_logprobs[index * batch.top_count] = 0;
  if (batch.top_kept) batch.top_kept[index * batch.top_count] = true;
}

// The softmax of the tokens of a row that reach a floor.
struct Distribution {
  Row row;
  float floor;
  double temperature;
  double total;
};

TOKENDRAW_DEVICE void write_logprobs(const SampleBatch& batch, std::uint32_t index,
                                     const Distribution& shown, const Row& edited, const Kept& kept,
                                     TokenId token) {
  const Row& row = shown.row;
  const double log_total = log(shown.total);
  const auto logprob = [&](float logit) {
    if (logit < shown.floor) return -kInfinity;
    return static_cast<float>(kernels::log_weight(logit, row.max, shown.temperature) - log_total);
  };
  const float logit = row.logit(token);
  const std::uint32_t likelier =
      batch.ranks ? count_reaching(row, fmaxf(shown.floor, just_above(logit))) : 0;
  write_logprob(batch, index, logprob(logit), 1 + likelier);

  const std::size_t start = index * batch.top_count;
  TokenId* tokens = batch.top_tokens + start;
  float* values = batch.top_logprobs + start;
  const std::uint32_t count =
      top_tokens(row, shown.floor, static_cast<std::uint32_t>(batch.top_count), tokens, values);
  for (std::uint32_t i = thread_index(); i < count; i += kThreads) {
    values[i] = logprob(values[i]);
    const bool is_possible = values[i] > -kInfinity;
    if (batch.top_kept) {
      batch.top_kept[start + i] =
          is_possible && (tokens[i] == kept.only || edited.logit(tokens[i]) >= kept.floor);
    }
    if (!is_possible) tokens[i] = -1;
  }
  pad_top(batch, index, count);
}

TOKENDRAW_DEVICE void report(const SampleBatch& batch, std::uint32_t index, const Row& edited,
                             const Kept& kept, TokenId token) {
  Distribution shown{edited, kept.floor, kept.temperature, kept.total};
  if (!is_processed(batch)) {
    shown = {raw_view(edited), kNoFloor, 1, 1};
    summarize(shown.row);  // It cannot fail where the edited row passed.
    const Weights weights(shown.row, 1);
    shown.total = weights.to_weight(mass_of_tiles(shown.row, weights));
  } else if (kept.only >= 0) {
    return report_certainty(batch, index, kept.only, token);
  }
  write_logprobs(batch, index, shown, edited, kept, token);
}

}  // namespace tokendraw::cuda
