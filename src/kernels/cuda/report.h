// What a caller may ask for beside the token: logprobs, ranks and the whole distribution.
#pragma once

#include "kernels/cuda/select.h"

namespace tokendraw::cuda {

// What a draw was made from.
struct Kept {
  TokenId only = -1;  // The one token of a greedy row.
  float floor = kInfinity;
  double temperature = 1;
};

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

// All the mass is on `only`, or with -1 on nothing.
TOKENDRAW_DEVICE void write_certain_probs(const SampleBatch& batch, std::uint32_t index,
                                          TokenId only) {
  const std::size_t size = batch.input.logits.vocab_size;
  for (std::size_t token = thread_index(); token < size; token += kThreads) {
    batch.probs[index * size + token] = static_cast<TokenId>(token) == only ? 1 : 0;
  }
}

TOKENDRAW_DEVICE void report_failure(const SampleBatch& batch, std::uint32_t index) {
  if (batch.probs) write_certain_probs(batch, index, -1);
  if (batch.logprobs) write_logprob(batch, index, -kInfinity, 0);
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

TOKENDRAW_DEVICE void write_probs(const Distribution& kept, float* probs) {
  const Weights weights(kept.row, kept.temperature);
  const auto scale = static_cast<float>(1 / kept.total);
  // Zeros first: they wait for no load, and are most of a filtered row.
  for (std::uint32_t token = thread_index(); token < kept.row.size; token += kThreads) {
    probs[token] = 0;
  }
  for_each_token(kept.row, kept.floor, [&](std::uint32_t token, float logit) {
    probs[token] = weights.weight(logit) * scale;
  });
}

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

TOKENDRAW_DEVICE void report(const SampleBatch& batch, std::uint32_t index, const Row& raw,
                             const Row& edited, const Kept& kept, TokenId token) {
  const bool is_processed = batch.logprobs && batch.logprobs_mode == LogprobsMode::processed;
  Distribution shown{edited, kept.floor, kept.temperature, 1};
  if (kept.only >= 0) {
    if (batch.probs) write_certain_probs(batch, index, kept.only);
    if (is_processed) return report_certainty(batch, index, kept.only, token);
  } else if (batch.probs || is_processed) {
    const Weights weights(edited, kept.temperature);
    shown.total = weights.to_weight(mass_reaching(edited, weights, kept.floor));
    if (batch.probs) write_probs(shown, batch.probs + std::size_t{index} * edited.size);
  }
  if (!batch.logprobs) return;
  if (!is_processed) {
    shown = {raw, kNoFloor, 1, 1};
    summarize(shown.row);  // It cannot fail where the edited row passed.
    const Weights weights(shown.row, 1);
    shown.total = weights.to_weight(mass_of_tiles(shown.row, weights));
  }
  write_logprobs(batch, index, shown, edited, kept, token);
}

}  // namespace tokendraw::cuda
