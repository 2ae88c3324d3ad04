#include <algorithm>
#include <set>

#include "engine/rig.h"

namespace tokendraw::test {
namespace {

Tokens on_constant(const std::vector<float>& row, const SamplingParams& params,
                   Tokens prompt = {0}) {
  return Rig(letters(row.size()), constant_logits(row)).tokens(params, std::move(prompt));
}

TEST(Controls, PenaltiesCountThePromptAndTheOutput) {
  EXPECT_EQ(
      on_constant({2, 1.5}, {.max_tokens = 4, .frequency_penalty = 1, .prompt_ignore_length = 1}),
      Tokens({0, 1, 0, 1}));
  EXPECT_EQ(on_constant({2, 1.5}, {.max_tokens = 1, .presence_penalty = 1}, {0, 0, 0}), Tokens{1});
  EXPECT_EQ(
      on_constant({2, 1.5}, {.max_tokens = 1, .presence_penalty = 1, .prompt_ignore_length = 3},
                  {0, 0, 0}),
      Tokens{0});
  EXPECT_EQ(on_constant({-1, -1.5}, {.max_tokens = 1, .repetition_penalty = 2}), Tokens{1});
  EXPECT_EQ(on_constant({4, 1.5}, {.max_tokens = 1, .repetition_penalty = 2}, {0, 0, 0}),
            Tokens{0});
}

TEST(Controls, IdsThatTheTokenizerLacksAreNeverDrawn) {
  Rig rig(letters(4), constant_logits({0, 2, 1, 0, 9, 9}), {.vocab_size = 6});
  EXPECT_EQ(rig.tokens({.max_tokens = 1}), Tokens{1});
}

TEST(Controls, ALaterRequestHasNoneOfAnEarlierOnesState) {
  const std::vector<SamplingParams> others = {
      {.allowed_token_ids = Tokens{3}},
      {.logit_bias = {{{3, 50.0}}}},
      {.repetition_penalty = 9, .frequency_penalty = 9},
      {.guided_decoding = {{.kind = GuidedDecoding::Kind::regex, .guide = "d+"}}}};
  for (const SamplingParams& other : others) {
    Rig rig(letters(4), constant_logits({4, 3, 2, 1}), {.max_sequences = 2});
    rig.run(other.over({.max_tokens = 1}));  // Its grammar is then at hand.
    rig.model->pause();
    Generation a = rig.submit({.max_tokens = 3});
    rig.model->wait_until_blocked();
    Generation b = rig.submit(other);
    rig.advance(4);
    EXPECT_TRUE(a.poll()->finished);
    Generation c = rig.submit({.max_tokens = 4});
    rig.advance(5);
    EXPECT_EQ(c.poll()->outputs.at(0).token_ids, Tokens({0, 0, 0, 0}));
  }
}

TEST(Controls, AFreshSeedIsReportedAndRepeatsTheDraws) {
  Rig rig(letters(8), hashed_logits());
  std::set<std::uint64_t> seeds;
  for (int i = 0; i < 20; ++i) {
    const Output fresh = rig.run({.temperature = 1, .max_tokens = 12});
    EXPECT_LT(fresh.seed, 1ULL << 53);
    EXPECT_EQ(rig.run({.temperature = 1, .seed = fresh.seed, .max_tokens = 12}).outputs,
              fresh.outputs);
    seeds.insert(fresh.seed);
  }
  EXPECT_EQ(seeds.size(), 20U);
}

TEST(Controls, RawAndProcessedLogprobs) {
  Rig rig(letters(3), constant_logits(logs({.5, .3, .2})));
  SamplingParams params{.top_k = 2, .max_tokens = 1, .bad_token_ids = {{{0}}}, .logprobs = 3};
  params.logit_bias = {{1, 100.0}};
  const SequenceOutput raw = rig.first(params);
  EXPECT_NEAR(raw.logprobs.at(0).logprob, std::log(.3), 1e-5);
  EXPECT_EQ(raw.logprobs[0].rank, 2);
  EXPECT_FALSE(raw.logprobs[0].top.at(0).kept);
  EXPECT_NEAR(*raw.cumulative_logprob, std::log(.3), 1e-5);

  params.logprobs_mode = LogprobsMode::processed;
  const LogprobRecord processed = rig.first(params).logprobs.at(0);
  EXPECT_NEAR(processed.logprob, 0, 1e-5);
  EXPECT_EQ(processed.rank, 1);
  EXPECT_EQ(processed.top.size(), 2U);
}

TEST(Controls, TopLogprobsHoldNoInfinity) {
  Rig rig(letters(3), constant_logits({0, -kInf, -kInf}));
  EXPECT_EQ(rig.first({.max_tokens = 1, .logprobs = 3}).logprobs.at(0).top.size(), 1U);
}

TEST(Controls, ProcessorsRunInOrderOnACopyAndLeaveRawLogprobsAlone) {
  Rig rig(letters(3), constant_logits(logs({.5, .3, .2})));
  std::vector<Tokens> seen;
  const LogitsProcessor ban = [&](auto prompt, auto output, std::span<float> logits) {
    EXPECT_EQ(Tokens(prompt.begin(), prompt.end()), Tokens({2, 1}));
    seen.emplace_back(output.begin(), output.end());
    logits[2] = -kInf;
  };
  const LogitsProcessor swap = [](auto, auto, auto logits) { std::swap(logits[0], logits[2]); };
  const SequenceOutput output =
      rig.run({Tokens{2, 1},
               {.max_tokens = 2, .logprobs = 1, .return_generation_logits = true},
               {ban, swap}})
          .outputs.at(0);
  EXPECT_EQ(output.token_ids, Tokens({2, 2}));
  EXPECT_EQ(seen, std::vector<Tokens>({{}, {2}}));
  EXPECT_NEAR(output.logprobs.at(0).logprob, std::log(.2), 1e-5);
  EXPECT_EQ(output.logprobs[0].top.at(0).token, 0);
  EXPECT_FALSE(output.logprobs[0].top[0].kept);
  EXPECT_EQ(output.generation_logits, logs({.5, .3, .2, .5, .3, .2}));
}

TEST(Controls, BestOfReturnsTheHighestRawSumsInEitherMode) {
  Rig rig(letters(8), hashed_logits());
  SamplingParams params{.temperature = 3, .seed = 4, .n = 6, .max_tokens = 5, .logprobs = 0};
  std::vector<SequenceOutput> all = rig.run(params).outputs;
  std::ranges::sort(all, std::greater(), &SequenceOutput::cumulative_logprob);
  params.n = 2;
  params.best_of = 6;
  for (const auto mode : {LogprobsMode::raw, LogprobsMode::processed}) {
    params.logprobs_mode = mode;
    const Output best = rig.run(params);
    ASSERT_EQ(best.outputs.size(), 2U);
    EXPECT_EQ(best.outputs[0].token_ids, all[0].token_ids);
    EXPECT_EQ(best.outputs[1].token_ids, all[1].token_ids);
    EXPECT_EQ(best.usage.completion_tokens, 10U);
  }
}

TEST(Controls, PromptLogprobsAlignWithThePromptAcrossChunksAndACachedPrefix) {
  Rig rig(letters(8), hashed_logits(), {.max_batch_tokens = 4});
  const SequenceOutput made = rig.first(
      {.temperature = 1, .max_tokens = 10, .logprobs = 2, .return_generation_logits = true}, {5});
  Tokens prompt = made.token_ids;
  prompt.insert(prompt.begin(), 5);
  const Output scored =
      rig.run({.max_tokens = 0, .prompt_logprobs = 2, .return_context_logits = true}, prompt);
  ASSERT_EQ(scored.prompt_logprobs.size(), 11U);
  EXPECT_EQ(scored.prompt_logprobs[0], LogprobRecord{.token = 5});
  EXPECT_TRUE(std::ranges::equal(std::span(scored.prompt_logprobs).subspan(1), made.logprobs));
  ASSERT_EQ(scored.context_logits.size(), 11U * 8);
  EXPECT_TRUE(
      std::ranges::equal(std::span(scored.context_logits).first(80), made.generation_logits));
  EXPECT_EQ(scored.outputs, std::vector<SequenceOutput>{{.finish_reason = FinishReason::length}});
}

TEST(Controls, ScoringAPromptBoundsTheLogitsOfAStep) {
  Rig rig(letters(8), constant_logits(std::vector<float>(1 << 18)), {.vocab_size = 1 << 18});
  EXPECT_EQ(
      rig.run({.max_tokens = 0, .prompt_logprobs = 0}, counting(70, 8)).prompt_logprobs.size(),
      70U);
  EXPECT_EQ(rig.model->counts().most_rows, 32U);
}

TEST(Controls, ReturnedLogitsAreBounded) {
  Rig rig(letters(8), hashed_logits(), {}, {.max_logits_bytes = sizeof(float) * 8 * 10});
  EXPECT_EQ(rig.refused({.return_context_logits = true}, counting(11, 8)), "return_context_logits");
  EXPECT_EQ(rig.refused({.max_tokens = 11, .return_generation_logits = true}), "max_tokens");
  EXPECT_EQ(rig.tokens({.temperature = 1, .n = 2, .return_generation_logits = true}).size(), 5U);
}

TEST(Controls, LengthsFitTheContextOrAreRefused) {
  Rig rig(letters(8), hashed_logits(), {.max_seq_len = 20, .cache_tokens = 16});
  EXPECT_EQ(rig.tokens({}, counting(10, 8)).size(), 6U);
  EXPECT_EQ(rig.refused({.max_tokens = 7}, counting(10, 8)), "max_tokens");
  EXPECT_EQ(rig.refused({.min_tokens = 7}, counting(10, 8)), "min_tokens");
  EXPECT_EQ(rig.refused({}, counting(16, 8)), "prompt");
  EXPECT_FALSE(rig.run({.max_tokens = 0}, counting(16, 8)).failure);
  EXPECT_EQ(rig.run({.truncate_prompt_tokens = 3}, counting(30, 8)).prompt_token_ids,
            Tokens({3, 4, 5}));
}

TEST(Controls, BadRequestsAreRefusedByField) {
  Rig rig(letters(8), hashed_logits(), {.max_sequences = 8}, {.max_beam_width = 4});
  EXPECT_EQ(rig.refused({}, {8}), "prompt");
  EXPECT_EQ(rig.refused({}, {-1}), "prompt");
  EXPECT_EQ(rig.refused({}, {}), "prompt");
  EXPECT_EQ(rig.refused({.logit_bias = {{{8, 1.0}}}}), "logit_bias");
  EXPECT_EQ(rig.refused({.temperature = 1, .n = 9}), "n");
  EXPECT_EQ(rig.refused({.best_of = 5, .use_beam_search = true}), "best_of");
  EXPECT_EQ(rig.refused({.use_beam_search = true, .beam_width_array = {{2, 5}}}),
            "beam_width_array");
  EXPECT_EQ(rig.refused({.bad = Strings{"\xff"}}), "bad");
  EXPECT_EQ(rig.refused({Tokens{0}, {}, {nullptr}}), "logits_processors");
  EXPECT_NE(rig.refused({.allowed_token_ids = Tokens{3}, .bad_token_ids = {{{3}}}}), "accepted");
  rig.expect_nothing_held();
}

TEST(Controls, AnEmptyPromptStartsAtBos) {
  Rig rig(pieces({"a", "<s>"}, {.bos_id = 1}), script({0}));
  for (const bool add : {true, false}) {
    EXPECT_EQ(rig.run({"", {.max_tokens = 1, .add_special_tokens = add}}).prompt_token_ids,
              Tokens{1});
  }
  EXPECT_EQ(rig.run({"<s>a", {.max_tokens = 1, .add_special_tokens = false}}).prompt_token_ids,
            Tokens({1, 0}));
}

TEST(Controls, ABadStringIsBannedWithAndWithoutASpace) {
  for (const bool sentencepiece : {false, true}) {
    Rig rig(pieces({"cat", " cat", "dog", " ", "\n"}, {.adds_space_prefix = sentencepiece}),
            constant_logits({5, 4, 3, 0, 0}));
    for (const char* word : {"cat", " cat"}) {
      EXPECT_EQ(rig.tokens({.max_tokens = 2, .bad = Strings{word}}), Tokens({2, 2}));
    }
  }
}

TEST(Controls, DryBreakersAreFoundInTheTokensText) {
  Rig rig(pieces({"a", "b", "c", "x:", "d"}), [](const Context&, std::span<float> row) {
    std::ranges::copy(std::vector<float>{0, 0, 2, 0, 1}, row.begin());
  });
  // "c" would repeat a b x: a b c, unless a breaker cuts that short.
  const auto next = [&](std::optional<Strings> breakers) {
    return rig
        .tokens({.max_tokens = 1,
                 .dry_multiplier = 9,
                 .dry_allowed_length = 3,
                 .dry_sequence_breakers = std::move(breakers)},
                {0, 1, 3, 0, 1, 2, 0, 1, 3, 0, 1})
        .at(0);
  };
  EXPECT_EQ(next(Strings{}), 4);
  EXPECT_EQ(next(std::nullopt), 2);
  EXPECT_EQ(next(Strings{"bx:"}), 2);
  EXPECT_EQ(next(Strings{":ad"}), 4);
  EXPECT_EQ(next(Strings{"c"}), 2);
  for (const Strings& bad : {Strings{"\xE2"}, Strings{""}, Strings(kMaxDryBreakers + 1, "a"),
                             Strings{std::string(kMaxDryBreakerBytes + 1, 'a')}}) {
    EXPECT_EQ(rig.refused({.dry_multiplier = 1, .dry_sequence_breakers = bad}),
              "dry_sequence_breakers");
  }
}

}  // namespace
}  // namespace tokendraw::test
