#pragma once

#include <algorithm>
#include <random>

#include "engine/rig.h"

namespace tokendraw::test {

// Requests that mix every feature, over a vocabulary small enough for stops and repeats to happen.
class RandomRequests {
 public:
  static constexpr int kVocabSize = 12;
  static constexpr int kWidest = 5;
  static constexpr int kLongest = 44;  // A prompt and its output.

  explicit RandomRequests(std::uint32_t seed) : random_(seed) {}

  static std::shared_ptr<PieceTokenizer> tokenizer() {
    return pieces({"</s>", "a", "b", "c", "ab", " ", " a", "\xE2", "\x82", "\xAC", "1", "<e>"},
                  {.eos_ids = {0, 11}});
  }

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  TokenId token() { return between(0, kVocabSize - 1); }

  Request next() {
    Request request{.prompt = prompt()};
    SamplingParams& params = request.params;
    params.seed = random_();
    params.max_tokens = one_in(4) ? between(0, 4) : between(12, 24);
    add_strategy(request);
    add_edits(request);
    add_stops(params);
    add_reports(params);
    if (one_in(3)) add_reasoning(request);
    if (one_in(12)) {
      Draft& draft = request.draft.emplace(Tokens{token(), token(), token()});
      draft.probs.assign(draft.tokens.size() * kVocabSize, 1.0F / kVocabSize);
    }
    return request;
  }

 private:
  // Prompts often start alike, so that prefixes are reused.
  Tokens prompt() {
    Tokens tokens = counting(between(0, 14), 5, between(0, 1));
    for (int i = between(1, 6); i > 0; --i) tokens.push_back(token());
    return tokens;
  }

  void add_strategy(Request& request) {
    SamplingParams& params = request.params;
    if (one_in(4)) return;
    params.n = between(1, 3);
    if (one_in(3)) params.best_of = between(3, kWidest);
    if (one_in(3)) {
      params.use_beam_search = true;
      params.length_penalty = between(0, 2);
      params.early_stopping = EarlyStopping(between(0, 2));
      if (one_in(4)) params.beam_search_diversity_rate = 0.5;
      if (one_in(4)) params.beam_width_array = {between(1, kWidest), params.width()};
      request.trace_beams = one_in(2);
      return;
    }
    params.temperature = between(3, 15) / 10.0;
    if (one_in(3)) params.top_k = between(2, 8);
    if (one_in(3)) params.top_p = 0.8;
    if (one_in(4)) params.min_p = 0.1;
    if (one_in(6)) params.top_p_decay = 0.95;
  }

  void add_edits(Request& request) {
    SamplingParams& params = request.params;
    if (one_in(4)) params.repetition_penalty = 1.3;
    if (one_in(4)) params.frequency_penalty = 0.2;
    if (one_in(6)) params.presence_penalty = 0.5;
    if (one_in(6)) params.prompt_ignore_length = between(0, 9);
    if (one_in(5)) params.logit_bias = {{token(), 2.0}};
    if (one_in(12)) params.embedding_bias = {0, 1, 0, 1, 2, 0, 0, 1, 0, 1, 0, -1};
    if (one_in(10)) params.allowed_token_ids = {0, 1, 2, 3, 5, 10, token()};
    if (one_in(6)) params.bad = {"ac"};
    if (one_in(6)) params.bad_token_ids = {{token(), token()}};
    if (one_in(6)) params.no_repeat_ngram_size = between(2, 3);
    if (one_in(5)) {
      params.guided_decoding = {GuidedDecoding::Kind::regex,
                                one_in(2) ? "([abc]+ )+1" : "[abc1 ]{3,9}"};
    }
    if (one_in(4)) params.repeat_last_n = between(-1, 9);
    if (one_in(4)) {
      params.dry_multiplier = 1.5;
      params.dry_allowed_length = between(1, 2);
      if (one_in(2)) params.dry_sequence_breakers = {"1", "b a"};
    }
    // The masks could leave it no token to begin with, and one token cannot be taken back.
    if (one_in(3) && !params.guided_decoding && !params.allowed_token_ids && !params.bad &&
        !params.bad_token_ids && !params.no_repeat_ngram_size &&
        std::get<Tokens>(request.prompt).size() > 1) {
      params.token_healing = true;
    }
    if (one_in(8)) {
      request.logits_processors.emplace_back([](auto prompt, auto output, auto logits) {
        logits[(prompt.size() + output.size()) % logits.size()] += 2;
      });
    }
  }

  void add_stops(SamplingParams& params) {
    if (!one_in(4)) params.ignore_eos = true;
    if (one_in(4)) params.min_tokens = between(0, static_cast<int>(*params.max_tokens));
    if (one_in(3)) params.stop = {"bc", "a a", "€"};
    if (one_in(8) && !params.token_healing) params.stop_token_ids = Tokens{token()};
    if (one_in(4)) params.include_stop_str_in_output = true;
  }

  void add_reasoning(Request& request) {
    request.reasoning = {one_in(2) ? "ac" : " ", one_in(2) ? "1" : "ca", one_in(2)};
    if (!one_in(3)) request.params.thinking_token_budget = between(0, 8);
  }

  void add_reports(SamplingParams& params) {
    if (one_in(3)) params.logprobs = between(0, 3);
    if (one_in(5)) params.logprob_token_ids = {token(), token(), token()};
    if (one_in(3)) params.logprobs_mode = LogprobsMode::processed;
    if (one_in(6)) params.prompt_logprobs = between(0, 2);
    if (one_in(10)) params.return_context_logits = true;
    if (one_in(10)) params.return_generation_logits = true;
    if (one_in(6)) params.skip_special_tokens = false;
    if (one_in(10)) params.truncate_prompt_tokens = between(params.token_healing ? 2 : 1, 8);
  }

  std::mt19937 random_;
};

// What a caller sees must not depend on how the request was run. Cancelled, it sees the start.
inline void expect_same(const Request& request, const Output& got, const Output& alone) {
  EXPECT_TRUE(got.finished);
  EXPECT_EQ(got.prompt_token_ids, alone.prompt_token_ids);
  EXPECT_EQ(got.taken_back_token, alone.taken_back_token);
  const auto is_cancelled = [](const SequenceOutput& output) {
    return output.finish_reason == FinishReason::cancelled;
  };
  if (std::ranges::any_of(got.outputs, is_cancelled)) {
    if (alone.failure || request.params.best_of || request.params.use_beam_search) return;
    ASSERT_EQ(got.outputs.size(), alone.outputs.size());
    for (const SequenceOutput& output : got.outputs) {
      const Tokens& whole = alone.outputs[output.index].token_ids;
      EXPECT_EQ(std::ranges::mismatch(output.token_ids, whole).in1, output.token_ids.end());
    }
    return;
  }
  ASSERT_EQ(got.failure.has_value(), alone.failure.has_value());
  if (got.failure) return;
  EXPECT_EQ(got.outputs, alone.outputs);
  EXPECT_EQ(got.prompt_logprobs, alone.prompt_logprobs);
  EXPECT_EQ(got.context_logits, alone.context_logits);
  EXPECT_EQ(got.beam_steps.size(), alone.beam_steps.size());
  EXPECT_EQ(got.usage.completion_tokens, alone.usage.completion_tokens);
  EXPECT_EQ(got.usage.reasoning_tokens, alone.usage.reasoning_tokens);
}

}  // namespace tokendraw::test
