#include "engine/rig.h"

namespace tokendraw::test {
namespace {

TEST(Batching, ASeedGivesTheSameTokensAloneInACrowdAndAfterPreemption) {
  const NextLogits equal = constant_logits(std::vector<float>(8));
  const SamplingParams seeded{.temperature = 1, .seed = 5, .max_tokens = 32};
  const Tokens alone = Rig(letters(8), equal).tokens(seeded);
  for (const std::size_t cache_tokens : {1000, 64}) {
    Rig rig(letters(8), equal, {.cache_tokens = cache_tokens});
    const Generation holder = rig.hold();
    std::vector<Generation> ours;
    std::vector<Generation> others;
    for (TokenId i = 0; i < 4; ++i) {
      others.push_back(rig.submit({.temperature = i % 2, .max_tokens = 40}, {i}));
      ours.push_back(rig.submit(seeded));
    }
    rig.model->resume();
    for (Generation& one : ours) EXPECT_EQ(one.wait().outputs.at(0).token_ids, alone);
    EXPECT_EQ(rig.engine.stats().preemptions > 0, cache_tokens == 64);
    EXPECT_EQ(rig.model->counts().refusals, 0U);
  }
}

TEST(Batching, AStreamMovesAtEveryStepOfALongPrompt) {
  Rig rig(letters(8), hashed_logits(), {}, {.max_prompt_chunk = 50});
  rig.model->pause();
  Generation stream = rig.submit({});
  rig.model->wait_until_blocked();
  Generation reader = rig.submit({.max_tokens = 1}, counting(500, 8, 1));
  for (int step = 0; step < 11; ++step) {
    EXPECT_FALSE(reader.poll().value_or(Output()).finished);
    rig.advance();
    EXPECT_EQ(stream.poll()->outputs.at(0).token_ids.size(), 1U);
  }
  EXPECT_TRUE(reader.poll()->finished);
}

TEST(Batching, SequencesAndBeamsReadTheirPromptOnceAndShareItsCells) {
  for (const bool beams : {false, true}) {
    Rig rig(letters(16), hashed_logits(), {.cache_tokens = 512 + 8 * 4});
    const Output output = rig.run(
        {.temperature = 1, .n = 8, .max_tokens = 5, .use_beam_search = beams}, counting(512, 16));
    EXPECT_EQ(output.outputs.size(), 8U);
    EXPECT_EQ(rig.model->counts().tokens_read, 512U + 8 * 4);
    EXPECT_EQ(rig.model->counts().forwards, 5U);
    EXPECT_EQ(rig.engine.stats().prompt_tokens_read, 512U);
    rig.expect_nothing_held();
  }
}

TEST(Batching, ALaterRequestReusesAPrefix) {
  Rig rig(letters(8), hashed_logits(), {}, {.prefix_reuse = PrefixReuse::any});
  Tokens prompt = counting(100, 8);
  const Output first = rig.run({.max_tokens = 10}, prompt);
  const Output again = rig.run({.max_tokens = 10}, prompt);
  EXPECT_EQ(again.outputs, first.outputs);
  EXPECT_EQ(again.usage.cached_prompt_tokens, 99U);

  prompt.insert(prompt.end(), first.outputs[0].token_ids.begin(), first.outputs[0].token_ids.end());
  prompt.push_back(3);
  EXPECT_EQ(rig.run({.max_tokens = 1}, prompt).usage.cached_prompt_tokens, 109U);
  EXPECT_EQ(rig.engine.stats().prompt_tokens_reused, 208U);
  EXPECT_EQ(rig.model->counts().sequences_held, 1U);
}

TEST(Batching, TheLeastRecentlyUsedPrefixGoesFirst) {
  for (const ModelLimits limits : {ModelLimits{.cache_tokens = 101}, {.max_sequences = 2}}) {
    Rig rig(letters(8), hashed_logits(), limits);
    const auto cached = [&](TokenId start) {
      return rig.run({.max_tokens = 1}, counting(50, 8, start)).usage.cached_prompt_tokens;
    };
    cached(0);
    cached(1);
    EXPECT_EQ(cached(0), 49U);
    cached(2);
    EXPECT_EQ(cached(0), 49U);
    EXPECT_LE(cached(1), 1U);
  }
}

TEST(Batching, WhatIsKeptForReuseIsBoundedButForTheLatestSequence) {
  Rig rig(letters(8), hashed_logits(), {}, {.max_reusable_tokens = 100});
  for (TokenId start = 0; start < 5; ++start) rig.run({.max_tokens = 1}, counting(40, 8, start));
  EXPECT_EQ(rig.model->counts().cells_held, 100U);
  rig.run({.max_tokens = 1}, counting(300, 7));
  EXPECT_EQ(rig.model->counts().cells_held, 300U);
}

TEST(Batching, SequencesAndBeamsTakeTurnsInACacheThatHoldsOnlyOne) {
  for (const bool beams : {false, true}) {
    const SamplingParams params{
        .temperature = 1, .seed = 1, .n = 6, .max_tokens = 20, .use_beam_search = beams};
    Rig tight(letters(8), hashed_logits(), {.cache_tokens = 24, .max_batch_tokens = 4});
    EXPECT_EQ(tight.run(params, {1, 2, 3, 4}).outputs,
              Rig(letters(8), hashed_logits()).run(params, {1, 2, 3, 4}).outputs);
    EXPECT_GT(tight.engine.stats().preemptions, 0U);
    tight.expect_nothing_held();
  }
}

TEST(Batching, AFullQueueIsOverloadedUntilItDrains) {
  Rig rig(letters(8), hashed_logits(), {}, {.max_batch_size = 1, .max_queue_size = 2});
  const Generation holder = rig.hold();
  const Generation second = rig.submit({.max_tokens = 2});
  Generation third = rig.submit({.max_tokens = 2});
  EXPECT_THROW(rig.submit({}), Overloaded);
  EXPECT_EQ(rig.engine.stats().running_requests, 1U);
  EXPECT_EQ(rig.engine.stats().waiting_requests, 2U);
  rig.model->resume();
  third.wait();
  EXPECT_EQ(rig.tokens({.max_tokens = 2}).size(), 2U);
  EXPECT_EQ(rig.engine.stats().generated_tokens, 7U);
}

void expect_three_cancelled(const Output& output) {
  EXPECT_TRUE(output.finished);
  ASSERT_EQ(output.outputs.size(), 3U);
  for (const SequenceOutput& one : output.outputs) {
    EXPECT_EQ(one.finish_reason, FinishReason::cancelled);
  }
}

TEST(Batching, CancellingEndsEverySequenceWithinTwoStepsAndFreesTheCache) {
  for (const SamplingParams& kind : {SamplingParams{.temperature = 1},
                                     {.temperature = 1, .best_of = 4},
                                     {.use_beam_search = true}}) {
    Rig rig(letters(8), hashed_logits(), {}, {.max_batch_size = 1});
    const SamplingParams params = kind.over({.n = 3, .max_tokens = 4000});
    rig.model->pause();
    Generation running = rig.submit(params);
    Generation queued = rig.submit(params);
    rig.advance(5);
    queued.cancel();
    rig.advance();
    expect_three_cancelled(queued.poll().value());

    running.cancel();
    rig.model->resume();
    const Output output = running.wait();
    expect_three_cancelled(output);
    EXPECT_EQ(output.outputs[2].token_ids.size(), 7U);
    EXPECT_EQ(rig.model->counts().forwards, 7U);
    EXPECT_EQ(rig.model->counts().cells_held, 0U);
    rig.expect_nothing_held();
  }
}

TEST(Batching, DroppingAGenerationCancelsIt) {
  Rig rig(letters(8), hashed_logits(), {}, {.max_batch_size = 1});
  rig.model->pause();
  Generation generation = rig.submit({.max_tokens = 4000});
  rig.advance();
  generation = rig.submit({.max_tokens = 1});
  rig.model->resume();
  generation.wait();
  EXPECT_EQ(rig.model->counts().forwards, 3U);
}

TEST(Batching, AClosingEngineCancelsAndEmptiesTheModel) {
  const auto model = std::make_shared<ScriptedModel>(
      Rig::filled({.max_seq_len = 1 << 30, .cache_tokens = 1 << 30}, 8), hashed_logits());
  std::optional<Engine> engine(std::in_place, model, letters(8));
  engine->submit({Tokens{1}, {.max_tokens = 3}}).wait();
  Generation generation = engine->submit({Tokens{0}, {.temperature = 1, .n = 3}});
  engine.reset();
  expect_three_cancelled(generation.wait());
  generation.cancel();
  EXPECT_FALSE(generation.next());
  EXPECT_EQ(model->counts().cells_held, 0U);
}

TEST(Batching, TheFirstPieceComesBeforeAnyPassAndNewsIsAnnounced) {
  Rig rig(letters(8), hashed_logits());
  rig.model->pause();
  Generation generation = rig.submit({.seed = 9}, {1, 2});
  int calls = 0;
  generation.on_news([&] { ++calls; });
  EXPECT_EQ(calls, 1);
  const Output first = generation.poll().value();
  EXPECT_EQ(first.prompt_token_ids, Tokens({1, 2}));
  EXPECT_EQ(first.seed, 9U);
  rig.advance(3);
  EXPECT_EQ(calls, 4);
  EXPECT_EQ(generation.poll()->outputs.at(0).token_ids.size(), 3U);
}

}  // namespace
}  // namespace tokendraw::test
