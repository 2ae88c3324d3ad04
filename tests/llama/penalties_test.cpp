// Holds repeat_last_n and DRY to libllama's own samplers. DRY's breakers need a vocabulary, so
// tests/python/engine has them.
#include <gtest/gtest.h>

#include <random>

#include "llama_chain.h"
#include "tokendraw/sequence.h"

namespace tokendraw::testing {
namespace {

constexpr int kVocabSize = 40;

// Both see a text that often copies from its own past, and must agree after each token.
void expect_like_libllama(SamplingParams params, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> text;
  while (text.size() < 300) {
    text.push_back(static_cast<TokenId>(random() % (random() % 2 ? 4 : kVocabSize)));
    std::size_t from = random() % text.size();
    for (std::size_t count = random() % 9; count > 0; --count) text.push_back(text[from++]);
  }
  params.temperature = 1;
  const auto prompt = std::span(text).first(random() % 100);
  SequenceState state(params, prompt, {.size = kVocabSize});
  bench::LlamaChain chain(state.next_row(), bench::llama_penalties(params, kVocabSize, 1000));
  for (const TokenId token : prompt) chain.accept(token);

  Sampler sampler;
  std::vector<float> logits(kVocabSize), probs(kVocabSize);
  const LogitsView view{.data = logits.data(), .rows = 1, .vocab_size = kVocabSize};
  for (const TokenId token : std::span(text).subspan(prompt.size())) {
    for (float& logit : logits) logit = std::normal_distribution<float>(0, 2)(random);
    RowParams row = state.next_row();
    row.probs = probs;
    RowResult result;
    sampler.sample(view, {&row, 1}, {&result, 1});
    for (const llama_token_data& theirs : chain.sample_row(view, 0)) {
      ASSERT_NEAR(probs[theirs.id], theirs.p, 1e-4 * theirs.p + 1e-30)
          << "seed " << seed << ", step " << state.length() << ", token " << theirs.id;
    }
    state.accept(token);
    chain.accept(token);
  }
}

TEST(LikeLibllama, RepeatLastN) {
  for (const int last_n : {-1, 0, 1, 7, 64}) {
    for (const double repetition : {1.0, 1.3, 0.8}) {
      expect_like_libllama({.repetition_penalty = repetition,
                            .presence_penalty = 0.5,
                            .frequency_penalty = 0.1,
                            .repeat_last_n = last_n},
                           last_n);
    }
  }
}

TEST(LikeLibllama, Dry) {
  for (const int last_n : {-1, 0, 3, 20, 90}) {
    for (const int allowed : {0, 1, 2, 5}) {
      expect_like_libllama({.dry_multiplier = 0.8,
                            .dry_base = allowed == 1 ? 1 : 1.75,
                            .dry_allowed_length = allowed,
                            .dry_penalty_last_n = last_n},
                           last_n + allowed);
    }
  }
}

TEST(LikeLibllama, DryAfterThePenalties) {
  for (const double frequency : {0.1, -0.1}) {
    expect_like_libllama({.repetition_penalty = 1.5,
                          .frequency_penalty = frequency,
                          .repeat_last_n = 16,
                          .dry_multiplier = 2},
                         1);
  }
}

}  // namespace
}  // namespace tokendraw::testing
