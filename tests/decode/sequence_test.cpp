#include "tokendraw/sequence.h"

#include "decode/toys.h"

namespace tokendraw::toys {
namespace {

Tokens output_of(const SamplingParams& params, const Logits& logits, const Tokens& prompt = {}) {
  SequenceState state(params, prompt, {.size = logits.size()});
  return generate(state, constant(logits));
}

// Prefers script[i] at step i, and else the lowest id.
Model script(const Tokens& tokens) {
  return [tokens](const Tokens& output) {
    Logits logits(8);
    if (output.size() < tokens.size()) logits[tokens[output.size()]] = 5;
    return logits;
  };
}

std::string refusal(const SamplingParams& params, const Tokens& prompt = {},
                    const Vocabulary& vocabulary = {.size = 100}) {
  return refused_field([&] { SequenceState(params, prompt, vocabulary); });
}

TEST(Penalties, FrequencyGrowsWithTheCount) {
  EXPECT_EQ(output_of({.max_tokens = 4, .frequency_penalty = 1}, {2, 1.5}), (Tokens{0, 1, 0, 1}));
}

TEST(Penalties, PresenceSeesThePromptUnlessItIsIgnored) {
  SamplingParams params{.max_tokens = 1, .presence_penalty = 1};
  EXPECT_EQ(output_of(params, {2, 1.5}, {0, 0, 0}), Tokens{1});
  for (const int ignored : {3, 1000}) {
    params.prompt_ignore_length = ignored;
    EXPECT_EQ(output_of(params, {2, 1.5}, {0, 0, 0}), Tokens{0});
  }
}

TEST(Penalties, RepetitionMultipliesNegativeLogitsAndAppliesOnce) {
  const SamplingParams params{.max_tokens = 1, .repetition_penalty = 2};
  EXPECT_EQ(output_of(params, {-1, -1.5}, {0}), Tokens{1});
  EXPECT_EQ(output_of(params, {4, 1.5}, {0, 0, 0}), Tokens{0});
}

TEST(Penalties, ValuesBeyondFloatStayNumbers) {
  EXPECT_EQ(output_of({.max_tokens = 1, .logit_bias = {{{1, 1e300}}}}, {2, 1}), Tokens{1});
  EXPECT_EQ(output_of({.max_tokens = 1, .presence_penalty = -1e300}, {2, 1}, {1}), Tokens{1});
  EXPECT_EQ(output_of({.max_tokens = 1, .repetition_penalty = 1e300}, {2, 1}, {0}), Tokens{1});
  EXPECT_EQ(output_of({.max_tokens = 1, .repetition_penalty = 1e-300}, {-1, -2}, {1}), Tokens{1});
}

TEST(Bans, IdsThatTheTokenizerLacksAreMasked) {
  SequenceState state({.max_tokens = 1}, {}, {.size = 6, .tokenizer_size = 4});
  EXPECT_EQ(generate(state, constant({0, 2, 1, 0, 9, 9})), Tokens{1});
}

TEST(Bans, ContradictionsAreRefusedByField) {
  const Tokens three{3};
  EXPECT_EQ(refusal({.allowed_token_ids = three, .bad_token_ids = Words{{3}}}), "bad_token_ids");
  EXPECT_EQ(refusal({.allowed_token_ids = three, .bad_token_ids = Words{{5, 3}}}, {5}),
            "bad_token_ids");
  EXPECT_EQ(refusal({.allowed_token_ids = three, .no_repeat_ngram_size = 1}, {3}),
            "no_repeat_ngram_size");
  EXPECT_EQ(refusal({.min_tokens = 1, .allowed_token_ids = three, .end_id = 3}), "min_tokens");
  EXPECT_EQ(refusal({.allowed_token_ids = three}, {}, {.size = 8, .tokenizer_size = 3}),
            "allowed_token_ids");
  EXPECT_EQ(refused_field([&] {
              SequenceState({.allowed_token_ids = three}, {}, {.size = 8}, one_of({{4}}));
            }),
            "guided_decoding");
}

TEST(Bans, ADeadEndLaterOnIsAnErrorOfThatRow) {
  SequenceState state({.allowed_token_ids = Tokens{3}, .bad_token_ids = Words{{3, 3}}}, {},
                      {.size = 8});
  EXPECT_EQ(generate(state, constant(Logits(8))), Tokens{3});
  EXPECT_EQ(draw(Logits(8), state.next_row()).status, RowStatus::nothing_left);
}

TEST(Bans, LongNgramsOverALongRepetitivePromptAreExact) {
  SequenceState state({.max_tokens = 2, .no_repeat_ngram_size = 100'000}, Tokens(200'000, 0),
                      {.size = 2});
  EXPECT_EQ(generate(state, constant({1, 0})), (Tokens{1, 0}));
  EXPECT_EQ(output_of({.max_tokens = 2, .no_repeat_ngram_size = INT64_MAX}, {1, 0}), Tokens(2, 0));
}

TEST(Sequence, BadInputIsRefusedByField) {
  EXPECT_EQ(refusal({.logit_bias = {{{100, 1.0}}}}), "logit_bias");
  EXPECT_EQ(refusal({.logit_bias = {{{-1, 1.0}}}}), "logit_bias");
  EXPECT_EQ(refusal({}, {100}), "prompt");
  EXPECT_EQ(refusal({}, {}, {.size = 4, .eos_ids = {4}}), "eos_ids");
  EXPECT_EQ(refusal({}, {}, {}), "vocab_size");
  EXPECT_EQ(refusal({.bad = std::vector<std::string>{"word"}}), "bad");
  EXPECT_EQ(refusal({.guided_decoding = GuidedDecoding()}), "guided_decoding");

  SequenceState state({.max_tokens = 1}, {}, {.size = 4});
  EXPECT_EQ(refused_field([&] { state.accept(-1); }), "token");
  EXPECT_EQ(state.accept(0), Ending::length);
  EXPECT_THROW(state.accept(0), std::logic_error);
  EXPECT_THROW(state.next_row(), std::logic_error);
}

TEST(Sequence, ForksShareAFreshSeedAndDifferByIndex) {
  const SamplingParams params{.temperature = 1, .max_tokens = 32};
  SequenceState first(params, {}, {.size = 8});
  SequenceState same = first.fork();
  SequenceState second = first.fork(1);
  EXPECT_LT(first.seed(), std::uint64_t{1} << 53);
  SequenceState replay(params.over({.seed = first.seed()}), {}, {.size = 8});
  const Model model = constant(Logits(8));
  const Tokens output = generate(first, model);
  EXPECT_EQ(generate(same, model), output);
  EXPECT_EQ(generate(replay, model), output);
  EXPECT_NE(generate(second, model), output);
  EXPECT_NE(SequenceState(params, {}, {.size = 8}).seed(), first.seed());
}

TEST(Sequence, TopPDecaysToItsFloorAndResets) {
  SequenceState state({.top_p = 0.8, .top_p_decay = 0.5, .top_p_min = 0.15, .top_p_reset_ids = 3},
                      {}, {.size = 4});
  std::vector<double> values;
  for (const TokenId token : {0, 0, 0, 0, 3, 0, 0}) {
    values.push_back(state.next_row().filters.top_p);
    state.accept(token);
  }
  EXPECT_EQ(values, (std::vector{0.8, 0.4, 0.2, 0.15, 0.15, 0.8, 0.4}));
}

void expect_end(const SamplingParams& params, const Tokens& tokens, const Tokens& output,
                Ending ending, std::unique_ptr<Constraint> constraint = nullptr) {
  SequenceState state(params.over({.max_tokens = 4}), {}, {.size = 8, .eos_ids = {2, 7}},
                      std::move(constraint));
  EXPECT_EQ(generate(state, script(tokens)), output);
  EXPECT_EQ(state.ending(), ending);
  EXPECT_EQ(state.length(), output.size());
}

TEST(Stopping, AnyEosIdEnds) { expect_end({}, {4, 7, 5}, {4, 7}, Ending::eos); }

TEST(Stopping, EndIdReplacesTheEosIds) {
  expect_end({.end_id = 5}, {2, 7, 5}, {2, 7, 5}, Ending::eos);
}

TEST(Stopping, IgnoreEosLeavesStopIds) {
  expect_end({.ignore_eos = true}, {2, 7, 2, 7}, {2, 7, 2, 7}, Ending::length);
  expect_end({.stop_token_ids = Tokens{7}, .ignore_eos = true}, {2, 7}, {2, 7}, Ending::stop_token);
}

TEST(Stopping, MinTokensBansEveryEosAndStopId) {
  expect_end({.min_tokens = 3, .stop_token_ids = Tokens{5}}, {2, 7, 5, 5}, {0, 0, 0, 5},
             Ending::stop_token);
}

TEST(Stopping, AStopBeatsLength) { expect_end({.max_tokens = 2}, {4, 2}, {4, 2}, Ending::eos); }

TEST(Stopping, NoTokensAtAll) { expect_end({.max_tokens = 0}, {}, {}, Ending::length); }

TEST(Grammar, MasksEveryEosAndStopIdUntilItIsComplete) {
  expect_end({.logit_bias = {{{7, 100.0}}}}, {}, {4, 5, 7}, Ending::eos, one_of({{4, 5}}));
  expect_end({.stop_token_ids = Tokens{6}}, {6, 6}, {4, 6}, Ending::stop_token,
             one_of({{4}, {6, 1}}));
}

TEST(Grammar, OnceCompleteBeatsMinTokensAndIgnoreEos) {
  expect_end({.min_tokens = 4, .ignore_eos = true}, {}, {4, 2}, Ending::eos, one_of({{4}}));
}

TEST(Grammar, EndsByItselfWhenNoEosIdCanFollow) {
  expect_end({.allowed_token_ids = Tokens{4, 5}}, {}, {4, 5}, Ending::grammar, one_of({{4, 5}}));
  expect_end({.max_tokens = 1, .bad_token_ids = Words{{4, 2}, {4, 7}}}, {}, {4}, Ending::grammar,
             one_of({{4}}));
  EXPECT_EQ(SequenceState({}, {}, {.size = 8}, one_of(Words(1))).ending(), Ending::grammar);
}

TEST(Grammar, CutShortIsNotAStop) {
  expect_end({.max_tokens = 1}, {}, {4}, Ending::length, one_of({{4, 5}}));
}

}  // namespace
}  // namespace tokendraw::toys
