// A request that has been tokenized and found to fit.
#pragma once

#include <memory>
#include <vector>

#include "engine/prompt_images.h"
#include "engine/proposal.h"
#include "engine/token_index.h"
#include "tokendraw/engine.h"

namespace tokendraw::engine {

struct Reasoning;

struct PreparedRequest {
  std::vector<TokenId> prompt;  // As the cache sees it, with the tiles of its images.
  PromptImages images;
  std::vector<TokenId> text_around_images;
  std::optional<TokenId> taken_back;  // By token_healing, from the end of `prompt`.
  // `seed` and `max_tokens` are set, and so is `logprobs` if any are reported. `bad` is in
  // bad_token_ids.
  SamplingParams params;
  Strategy strategy = Strategy::greedy;
  std::vector<LogitsProcessor> logits_processors;  // They throw only InvalidRequest.
  std::optional<Draft> draft;
  std::vector<TokenId> forced_token_ids;
  bool trace_beams = false;
  bool trace_drafts = false;
  std::size_t width = 1;  // The most sequences that it runs at once.
  bool drafts = false;
  std::size_t ngram_draft_size = 0;
  Vocabulary vocabulary;
  std::shared_ptr<const Reasoning> reasoning;  // Null if the model cannot reason.
  const Tokenizer* tokenizer = nullptr;
  EngineRates* acceptance_rates = nullptr;
  std::string model_digest;  // If it makes or takes a hand-over.
  std::string salt;          // A digest of cache_salt, so that a long one costs nothing to keep.
  std::uint64_t call = 0;
  Usage::Time arrived;
  std::shared_ptr<Generation::Channel> channel;

  // As the sampler and the caller see it.
  const std::vector<TokenId>& text_prompt() const {
    return images.empty() ? prompt : text_around_images;
  }
  std::size_t returned() const { return params.n.value_or(1); }
  std::size_t healed_bytes() const { return taken_back ? tokenizer->piece(*taken_back).size() : 0; }
};

// Fills all but the channel, model_digest and acceptance_rates. Throws InvalidRequest.
PreparedRequest prepare_request(Request request, const Tokenizer& tokenizer,
                                const TokenIndex& index, const ModelLimits& limits,
                                const ImageEncoder* encoder, const EngineOptions& options);

}  // namespace tokendraw::engine
