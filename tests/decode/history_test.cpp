// repeat_last_n and DRY, by example and by the frequencies of their draws.
#include <cfloat>

#include "decode/toys.h"
#include "tokendraw/draft.h"

namespace tokendraw::toys {
namespace {

Logits probs_after(const SamplingParams& params, const Tokens& prompt, const Logits& logits) {
  SequenceState state(params, prompt, {.size = logits.size()});
  Logits probs(logits.size());
  RowParams row = state.next_row();
  row.probs = probs;
  EXPECT_EQ(draw(logits, row).status, RowStatus::ok);
  return probs;
}

// Holds many draws, plain and under a draft of token 0, to the softmax of `edited`.
void expect_draws_from(const SamplingParams& params, const Tokens& prompt, const Logits& logits,
                       const std::vector<double>& edited) {
  constexpr int kDraws = 6000;
  double total = 0;
  for (const double logit : edited) total += std::exp(logit);
  SequenceState state(params, prompt, {.size = logits.size()});
  Sampler sampler;
  const Logits draft_probs{1, 0, 0, 0};
  for (const bool is_drafted : {false, true}) {
    std::vector<int> counts(logits.size());
    RowParams row = state.next_row();
    for (row.seed = 0; row.seed < kDraws; ++row.seed) {
      ++counts.at(
          is_drafted
              ? verify_draft_token(sampler, view_of(logits), row, 0, draft_probs).result.token
              : draw(logits, row).token);
    }
    double chi_square = 0;
    for (std::size_t id = 0; id < counts.size(); ++id) {
      const double expected = kDraws * std::exp(edited[id]) / total;
      chi_square += std::pow(counts[id] - expected, 2) / expected;
    }
    EXPECT_LT(chi_square, 26);  // Passed by chance once in 100,000, at 3 degrees of freedom.
  }
}

TEST(RepeatLastN, DrawsFollowThePenaltiesOfTheWindow) {
  const SamplingParams params{.temperature = 1,
                              .repetition_penalty = 2,
                              .presence_penalty = 0.25,
                              .frequency_penalty = 0.125,
                              .repeat_last_n = 3};
  expect_draws_from(params, {0, 1, 1, 2, 1}, {1, 2, -0.5, 0}, {1, 0.5, -1.375, 0});
}

TEST(RepeatLastN, ZeroIsNoneAndMinusOneIsAll) {
  const auto output = [](std::optional<std::int64_t> last_n) {
    SequenceState state({.max_tokens = 5, .presence_penalty = 9, .repeat_last_n = last_n}, {},
                        {.size = 4});
    return generate(state, constant({4, 3, 2, 1}));
  };
  EXPECT_EQ(output(0), Tokens({0, 0, 0, 0, 0}));
  EXPECT_EQ(output(1), Tokens({0, 1, 0, 1, 0}));
  EXPECT_EQ(output(2), Tokens({0, 1, 2, 0, 1}));
  EXPECT_EQ(output(-1), Tokens({0, 1, 2, 3, 0}));
  EXPECT_EQ(output(std::nullopt), output(-1));
}

// After 3 0 1, token 2 would extend a repeat of three tokens, and token 0 one of two.
TEST(Dry, DrawsFollowItsPenalties) {
  const SamplingParams params{.temperature = 1, .dry_multiplier = 0.5, .dry_base = 3};
  expect_draws_from(params, {3, 0, 1, 2, 0, 1, 0, 3, 0, 1}, {1, 0, 1, 0}, {0.5, 0, -0.5, 0});
}

// Before the repetition penalty, DRY would turn the logit negative, and it would be multiplied.
TEST(Dry, ComesAfterThePenaltiesWhateverTheirSigns) {
  for (const double presence : {0.5, -0.5}) {
    const Logits probs = probs_after({.temperature = 1,
                                      .repetition_penalty = 2,
                                      .presence_penalty = presence,
                                      .dry_multiplier = 3},
                                     {0, 0, 0}, {1, 0});
    EXPECT_NEAR(std::log(probs[0] / probs[1]), 0.5 - presence - 3, 1e-5);
  }
}

TEST(Dry, ALongRepeatStaysFiniteAndLeavesItsTokenAsALastResort) {
  SequenceState state({.temperature = 0.5, .dry_multiplier = 1e30}, Tokens(20'000, 1), {.size = 3});
  for (int step = 0; step < 5'000; ++step) {
    const RowParams row = state.next_row();
    ASSERT_EQ(row.edits.tokens.size(), 1U);
    ASSERT_EQ(row.edits.tokens[0].offset, -FLT_MAX);
    state.accept(1);
  }
  EXPECT_EQ(draw({0, 99, kNever}, state.next_row()).token, 0);
  EXPECT_EQ(draw({kNever, -5, kNever}, state.next_row()).token, 1);
}

TEST(Dry, ActsUnderAGrammar) {
  SequenceState state({.dry_multiplier = 9}, {}, {.size = 3}, one_of({{0, 0, 0, 0}, {0, 0, 0, 2}}));
  EXPECT_EQ(generate(state, constant({3, 2, 1})), Tokens({0, 0, 0, 2}));
}

TEST(TextParameters, AreRefusedWithoutWhatATokenizerMakesOfThem) {
  const auto refused = [](const SamplingParams& params, const Vocabulary& vocabulary) {
    return refused_field([&] { SequenceState(params, {}, vocabulary); });
  };
  using Strings = std::vector<std::string>;
  EXPECT_EQ(refused({.dry_sequence_breakers = Strings{"\n"}}, {.size = 3}),
            "dry_sequence_breakers");
  EXPECT_EQ(refused({.dry_sequence_breakers = Strings{}}, {.size = 3}), "nothing was refused");
  EXPECT_EQ(refused({.token_healing = true}, {.size = 3}), "token_healing");
  EXPECT_EQ(refused({.token_healing = true}, {.size = 3, .first_token_ids = {3}}),
            "first_token_ids");
}

}  // namespace
}  // namespace tokendraw::toys
