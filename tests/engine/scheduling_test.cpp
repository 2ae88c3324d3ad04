#include "engine/rig.h"

namespace tokendraw::test {
namespace {

// Submits to a paused engine, and counts the steps that are planned from then until a first token.
std::size_t steps_to_first_token(Rig& rig, Tokens prompt = {7, 7}) {
  Generation generation = rig.submit({.max_tokens = 1}, std::move(prompt));
  rig.advance();  // This pass was planned before.
  std::size_t steps = 0;
  for (; !generation.poll().value_or(Output()).finished; ++steps) rig.advance();
  return steps;
}

Generation endless_stream(Rig& rig) {
  rig.model->pause();
  Generation stream = rig.submit({});
  rig.model->wait_until_blocked();
  return stream;
}

TEST(Scheduling, AShortPromptGoesPastALongOneWhichKeepsHalfOfTheBudget) {
  Rig rig(letters(8), hashed_logits());
  const Generation stream = endless_stream(rig);
  Generation large = rig.submit({.max_tokens = 1}, counting(2100, 8, 1));
  rig.advance();
  EXPECT_EQ(steps_to_first_token(rig), 1U);

  std::vector<Generation> flood;
  flood.reserve(500);
  while (flood.size() < 500) flood.push_back(rig.submit({.max_tokens = 1}, counting(30, 7, 2)));
  rig.advance(4);
  EXPECT_TRUE(large.poll().value().finished);
}

TEST(Scheduling, PromptsOfLikeLengthAreReadInTurn) {
  Rig rig(letters(8), hashed_logits());
  const Generation stream = endless_stream(rig);
  Generation first = rig.submit({.max_tokens = 1}, counting(1000, 8, 1));
  Generation second = rig.submit({.max_tokens = 1}, counting(900, 8, 2));
  rig.advance(3);
  EXPECT_TRUE(first.poll().value().finished);
  EXPECT_FALSE(second.poll().value().finished);
}

TEST(Scheduling, ARequestThatFitsGoesPastOneThatDoesNot) {
  for (const bool for_want_of_cells : {false, true}) {
    Rig rig(letters(8), hashed_logits(), {.cache_tokens = 2000});
    const Generation stream = endless_stream(rig);
    const Generation large = for_want_of_cells
                                 ? rig.submit({.max_tokens = 1}, counting(1999, 8, 1))
                                 : rig.submit({.temperature = 1, .n = 256, .max_tokens = 2});
    rig.advance(100);
    EXPECT_EQ(rig.engine.stats().waiting_requests, 1U);
    EXPECT_EQ(steps_to_first_token(rig), 1U);
  }
}

TEST(Scheduling, ARequestThatOnlyYoungerOnesKeepOutIsNotOvertakenForEver) {
  Rig rig(letters(8), hashed_logits());
  const Generation stream = endless_stream(rig);
  std::vector<Generation> small;
  small.push_back(rig.submit({.max_tokens = 10}));
  Generation wide = rig.submit({.temperature = 1, .n = 255, .max_tokens = 2});
  std::size_t steps = 0;
  for (; !wide.poll().value_or(Output()).finished && steps < 200; ++steps) {
    small.push_back(rig.submit({.max_tokens = 10}));
    rig.advance();
  }
  EXPECT_GT(steps, 30U);
  EXPECT_LT(steps, 60U);
}

TEST(Scheduling, CallsTakeTurnsEvenWhenOneFillsTheBatch) {
  for (const std::size_t steps_before : {1, 40}) {
    Rig rig(letters(8), hashed_logits());
    const Generation holder = rig.hold();
    std::vector<Generation> call;
    call.reserve(128);
    for (TokenId i = 0; i < 128; ++i) {
      call.push_back(rig.engine.submit(
          {.prompt = counting(100, 8, i), .params = {.max_tokens = 100}, .call = 5}));
    }
    rig.advance(steps_before);
    EXPECT_EQ(rig.engine.stats().running_requests == 64, steps_before == 40);
    EXPECT_EQ(steps_to_first_token(rig), 1U);
    rig.model->resume();
    Rig alone(letters(8), hashed_logits());
    for (TokenId i = 0; i < 128; ++i) {
      EXPECT_EQ(call[i].wait().outputs.at(0).token_ids,
                alone.tokens({.max_tokens = 100}, counting(100, 8, i)));
    }
  }
}

TEST(Scheduling, ThePlaceThatACallGivesUpGoesToTheNewcomer) {
  Rig rig(letters(8), hashed_logits());
  const Generation stream = endless_stream(rig);
  std::vector<Generation> call;
  call.reserve(128);
  while (call.size() < 128)
    call.push_back(rig.engine.submit({.prompt = counting(10, 8), .call = 5}));
  rig.advance(5);
  EXPECT_EQ(steps_to_first_token(rig, counting(600, 7)), 2U);
  EXPECT_EQ(rig.engine.stats().preemptions, 1U);
}

TEST(Scheduling, PromptsThatFitOnlyBySharingTheirStartRunTogether) {
  Rig rig(letters(8), hashed_logits(), {.cache_tokens = 4096});
  const Generation holder = rig.hold();
  std::vector<Generation> burst;
  burst.reserve(8);
  for (TokenId last = 0; last < 8; ++last) {
    Tokens prompt = counting(3000, 8, 1);
    prompt.push_back(last);
    burst.push_back(rig.submit({.max_tokens = 30}, prompt));
  }
  rig.advance(12);
  EXPECT_EQ(rig.engine.stats().running_requests, 8U);
}

TEST(Scheduling, ABurstReadsItsCommonStartOnce) {
  Rig rig(letters(8), hashed_logits());
  const Generation holder = rig.hold();
  std::vector<Generation> burst;
  for (TokenId last = 0; last < 4; ++last) {
    Tokens prompt = counting(192, 8, 1);
    prompt.push_back(last);
    burst.push_back(rig.submit({.max_tokens = 2}, prompt));
  }
  rig.model->resume();
  for (Generation& generation : burst) generation.wait();
  EXPECT_EQ(rig.engine.stats().prompt_tokens_read, 1U + 192 + 4);
}

}  // namespace
}  // namespace tokendraw::test
