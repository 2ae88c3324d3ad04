#include "decode/rules.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <string>

#include "decode/fresh_seed.h"
#include "params/strategy.h"
#include "params/validate.h"
#include "tokendraw/error.h"

namespace tokendraw::decode {
namespace {

// Past this many, adding a whole row of bias costs less than patching the tokens one by one.
constexpr std::size_t kMostSparseBiases = 512;

std::vector<TokenId> sorted_set(std::vector<TokenId> ids) {
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

std::size_t checked_size(const SamplingParams& params, const Vocabulary& vocabulary,
                         bool has_constraint) {
  if (vocabulary.size == 0 || vocabulary.size >= kUnknownVocabSize) {
    throw InvalidRequest("vocab_size", "must be from 1 to " +
                                           std::to_string(kUnknownVocabSize - 1) + ", got " +
                                           std::to_string(vocabulary.size));
  }
  if (vocabulary.tokenizer_size == 0U) throw InvalidRequest("tokenizer_size", "must not be 0");
  params.validate(vocabulary.size);
  if (params.bad && !params.bad->empty()) {
    throw InvalidRequest("bad", "needs a tokenizer; give the words as bad_token_ids");
  }
  const auto& breakers = params.dry_sequence_breakers;
  if (breakers && !breakers->empty() && !vocabulary.dry_breakers) {
    throw InvalidRequest("dry_sequence_breakers",
                         "needs a tokenizer; give the breakers as dry_breaker_token_ids");
  }
  if (params.token_healing == true && vocabulary.first_token_ids.empty()) {
    throw InvalidRequest("token_healing",
                         "needs a tokenizer; take the last token back, and set first_token_ids");
  }
  if (params.thinking_token_budget && !vocabulary.force_next) {
    throw InvalidRequest("thinking_token_budget",
                         "needs a tokenizer and the model's markers; set force_next");
  }
  if (params.guided_decoding && !has_constraint) {
    throw InvalidRequest("guided_decoding", "needs a Constraint that was compiled from it");
  }
  return vocabulary.size;
}

Filters first_filters(const SamplingParams& params, std::size_t vocab_size) {
  const Strategy strategy = params.strategy(vocab_size);
  const bool samples = strategy != Strategy::greedy && strategy != Strategy::beam_search;
  return samples ? filters_of(params) : Filters{.temperature = 0};
}

// Whether some text could ban the token.
bool may_ban(const SamplingParams& params, TokenId id) {
  const auto ends_in_it = [id](const auto& word) { return !word.empty() && word.back() == id; };
  return params.no_repeat_ngram_size > 0 ||
         (params.bad_token_ids && std::ranges::any_of(*params.bad_token_ids, ends_in_it));
}

}  // namespace

float saturate(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

std::vector<TokenId> eos_ids_of(const SamplingParams& params, const Vocabulary& vocabulary) {
  if (params.end_id) return {*params.end_id};
  check_ids("eos_ids", vocabulary.eos_ids, vocabulary.size);
  return sorted_set(vocabulary.eos_ids);
}

Rules::Rules(const SamplingParams& params, const Vocabulary& vocabulary, bool has_constraint)
    : vocab_size(checked_size(params, vocabulary, has_constraint)),
      filters(first_filters(params, vocab_size)),
      seed(params.seed ? *params.seed : fresh_seed()),
      eos_ids(eos_ids_of(params, vocabulary)),
      stop_ids(sorted_set(params.stop_token_ids.value_or(std::vector<TokenId>()))),
      eos_ends(has_constraint || !params.ignore_eos.value_or(false)),
      min_tokens(has_constraint ? 0 : params.min_tokens.value_or(0)),
      max_tokens(params.max_tokens.value_or(std::numeric_limits<std::int64_t>::max())),
      top_p_decay(params.top_p_decay.value_or(1)),
      top_p_min(params.top_p_min.value_or(1e-6)),
      top_p_reset_id(params.top_p_reset_ids.value_or(-1)) {
  std::ranges::set_union(eos_ids, stop_ids, std::back_inserter(end_ids));
  set_mask(params, vocabulary, has_constraint);
  set_first_mask(vocabulary.first_token_ids);
  set_bias(params);
  can_exhaust_grammar = has_constraint && std::ranges::all_of(end_ids, [&](TokenId id) {
                          return !allows(mask, id) || !first_mask.empty() || may_ban(params, id);
                        });
  if (!params.bad_token_ids) return;
  for (const auto& word : *params.bad_token_ids) {
    if (word.size() > 1) bad_words.add(word);
  }
}

void Rules::set_mask(const SamplingParams& params, const Vocabulary& vocabulary,
                     bool has_constraint) {
  const std::size_t known = std::min(vocabulary.tokenizer_size.value_or(vocab_size), vocab_size);
  const bool restricts = known < vocab_size || params.allowed_token_ids || params.bad_token_ids;
  if (!restricts && !has_constraint) return;

  mask = first_ids(known, vocab_size);
  if (params.allowed_token_ids) {
    TokenMask allowed(mask.size());
    for (const TokenId id : *params.allowed_token_ids) allow(allowed, id);
    intersect(mask, allowed);
    if (!allows_any(mask))
      throw InvalidRequest("allowed_token_ids", "the tokenizer has none of them");
  }
  if (params.bad_token_ids) {
    for (const auto& word : *params.bad_token_ids) {
      if (word.size() == 1) forbid(mask, word[0]);
    }
    if (!allows_any(mask))
      throw InvalidRequest("bad_token_ids", "bans every token that is allowed");
  }
  if (!has_constraint && mask == first_ids(vocab_size, vocab_size)) mask.clear();
}

void Rules::set_first_mask(std::span<const TokenId> ids) {
  if (ids.empty()) return;
  check_ids("first_token_ids", ids, vocab_size);
  taken_back = ids.front();
  first_mask.resize(mask_words(vocab_size));
  for (const TokenId id : ids) allow(first_mask, id);
  if (!mask.empty()) intersect(first_mask, mask);
  allow(first_mask, taken_back);
}

void Rules::set_bias(const SamplingParams& params) {
  if (params.embedding_bias) dense_bias = *params.embedding_bias;
  if (!params.logit_bias) return;
  if (params.logit_bias->size() > kMostSparseBiases) dense_bias.resize(vocab_size);
  for (const auto& [id, bias] : *params.logit_bias) {
    if (dense_bias.empty()) {
      sparse_bias.push_back({.token = id, .offset = saturate(bias)});
    } else {
      dense_bias[id] = saturate(dense_bias[id] + bias);
    }
  }
}

}  // namespace tokendraw::decode
