#include <random>
#include <thread>

#include "engine/words.h"

namespace tokendraw::test {
namespace {

constexpr std::size_t kTokenBytes = ScriptedModel::kParkedTokenBytes;

// With `parks`, only the latest sequence stays in the model's cache.
struct CachingRig : Rig {
  explicit CachingRig(bool parks, EngineOptions options = {})
      : Rig(letters(16, {kEndOfMessage}), hashed_logits(), {.idle_tokens = parks ? 0U : 1U << 20},
            std::move(options)) {
    if (parks) model->parking_bytes = 1 << 30;
  }

  std::size_t cached(Tokens prompt, const SamplingParams& params = {}) {
    return run(params.over({.max_tokens = 1}), std::move(prompt)).usage.cached_prompt_tokens;
  }
};

TEST(PromptCache, GuessingAPromptTokenByTokenTellsNothing) {
  for (const bool parks : {false, true}) {
    for (const std::size_t known : {10, 70, 130}) {
      // What the guesser sees is the same whichever secret follows.
      std::vector<std::vector<std::size_t>> seen;
      for (const TokenId secret : {3, 9}) {
        CachingRig rig(parks);
        const Tokens start = words(known, 1);
        rig.cached(start + Tokens{secret, 1, 2, 4});
        std::vector<std::size_t>& counts = seen.emplace_back();
        counts.push_back(rig.cached(start));
        for (TokenId guess = 0; guess < 16; ++guess) {
          for (const Tokens& rest : {Tokens{}, {0}, {kEndOfMessage, 0}}) {
            counts.push_back(rig.cached(start + Tokens{guess} + rest));
          }
        }
        EXPECT_EQ(counts.front(), known / 64 * 64);
      }
      EXPECT_EQ(seen[0], seen[1]);
    }
  }
}

TEST(PromptCache, AGuessThatIsThereFirstLeavesNoMarkOnTheSecret) {
  for (const bool parks : {false, true}) {
    CachingRig rig(parks);
    const Tokens guess = words(10, 1) + Tokens{7};
    rig.model->pause();
    Generation guesser = rig.submit({.ignore_eos = true}, guess);
    rig.advance();
    Generation secret = rig.submit({.max_tokens = 1}, guess + Tokens{3, 9, 1});
    rig.advance(2);
    guesser.cancel();
    rig.model->resume();
    guesser.wait();
    EXPECT_EQ(secret.wait().usage.cached_prompt_tokens, guess.size());
    EXPECT_EQ(rig.cached(guess + Tokens{0}), 0U);
  }
}

TEST(PromptCache, ARunningRequestIsNoMoreOpenThanAnEndedOne) {
  CachingRig rig(false);
  rig.model->pause();
  const Generation other = rig.submit({.ignore_eos = true}, words(100, 1));
  rig.advance();
  Generation guess = rig.submit({.max_tokens = 1}, words(90, 1));
  rig.model->resume();
  EXPECT_EQ(guess.wait().usage.cached_prompt_tokens, 64U);
}

TEST(PromptCache, ReuseEndsAtAMessageAPromptOrAnAnswer) {
  for (const bool parks : {false, true}) {
    const Tokens message = words(20, 1) + Tokens{kEndOfMessage};
    const Tokens prompt = message + words(9, 2);
    const auto cached_after_prompt = [&](const auto& make_next) {
      CachingRig rig(parks);
      const Tokens answer = rig.tokens({.max_tokens = 10, .min_tokens = 10}, prompt);
      rig.cached(words(5, 3));
      return rig.cached(make_next(answer));
    };
    const Tokens other{kEndOfMessage, 0};
    EXPECT_EQ(cached_after_prompt([&](auto&) { return message + words(5, 2) + other; }), 21U);
    EXPECT_EQ(cached_after_prompt([&](auto&) { return Tokens(prompt); }), 29U);
    EXPECT_EQ(cached_after_prompt([&](auto& answer) { return prompt + Tokens{answer[0]} + other; }),
              30U);
    EXPECT_EQ(cached_after_prompt([&](auto& answer) { return prompt + answer + other; }), 39U);
  }
}

TEST(PromptCache, SaltsShareNothing) {
  for (const bool parks : {false, true}) {
    CachingRig rig(parks);
    for (const std::size_t expected : {0, 199}) {
      EXPECT_EQ(rig.cached(words(200, 1), {.cache_salt = "a"}), expected);
      EXPECT_EQ(rig.cached(words(200, 1), {.cache_salt = "b"}), expected);
      EXPECT_EQ(rig.cached(words(200, 1)), expected);
    }
  }
}

TEST(PromptCache, WithReuseOffNothingIsSharedOrKept) {
  CachingRig rig(true, {.prefix_reuse = PrefixReuse::off});
  rig.model->pause();
  Generation running = rig.submit({.ignore_eos = true}, words(200, 1));
  rig.advance();
  Generation same = rig.submit({.max_tokens = 1}, words(200, 1));
  rig.advance(2);
  running.cancel();
  rig.model->resume();
  EXPECT_EQ(same.wait().usage.cached_prompt_tokens, 0U);
  running.wait();
  EXPECT_EQ(rig.model->counts().cells_held + rig.engine.stats().prompt_cache_bytes, 0U);
}

TEST(PromptCache, LongChatsTakeTurnsAndStoreTheirCommonStartOnce) {
  for (const auto& [chats, length] : {std::pair(2U, 3000U), {4U, 1000U}, {100U, 300U}}) {
    CachingRig rig(true);
    Rig plain(letters(16, {kEndOfMessage}), hashed_logits(), {},
              {.prefix_reuse = PrefixReuse::off});
    std::vector<Tokens> histories;
    while (histories.size() < chats) {
      histories.push_back(words(256, 0) + words(length - 256, 1 + histories.size()));
    }
    // Answers end with EOS, as the next turn's prompt has them.
    const SamplingParams params{.min_tokens = 19, .logit_bias = {{{kEndOfMessage, 100.0}}}};
    for (unsigned turn = 0; turn < 3; ++turn) {
      for (Tokens& history : histories) {
        const Output output = rig.run(params, history);
        EXPECT_EQ(output.outputs, plain.run(params, history).outputs);
        if (turn > 0) {
          EXPECT_EQ(output.usage.cached_prompt_tokens, history.size() - 31);
        }
        history = history + output.outputs.at(0).token_ids + words(30, turn);
        EXPECT_LE(rig.model->counts().cells_held, history.size());
      }
    }
    EXPECT_LE(rig.engine.stats().prompt_cache_bytes,
              (256 + chats * (histories[0].size() - 256)) * kTokenBytes);
  }
}

TEST(PromptCache, TheLeastRecentlyUsedGoesFromItsEndWhenMemoryIsFull) {
  CachingRig rig(true, {.prompt_cache_bytes = 900 * kTokenBytes});
  for (const unsigned seed : {1, 2, 1, 3, 4}) rig.cached(words(384, seed));
  EXPECT_EQ(rig.engine.stats().prompt_cache_bytes, 896 * kTokenBytes);
  EXPECT_EQ(rig.cached(words(384, 2)), 128U);

  rig.model->parking_bytes = 0;
  rig.cached(words(384, 5));
  EXPECT_EQ(rig.engine.stats().prompt_cache_bytes, 0U);
}

TEST(PromptCache, TokensThatCannotComeBackAreReadAgain) {
  CachingRig rig(true);
  const Output first = rig.run({.max_tokens = 5}, words(300, 1));
  rig.cached(words(10, 2));
  rig.model->fails_to_unpark = true;
  const Output again = rig.run({.max_tokens = 5}, words(300, 1));
  EXPECT_EQ(again.outputs, first.outputs);
  EXPECT_EQ(again.usage.cached_prompt_tokens, 0U);
}

TEST(PromptCache, AnIdleEngineParksAllButTheLatestSequence) {
  CachingRig rig(false);
  rig.model->parking_bytes = 1 << 30;
  for (const unsigned seed : {1, 2, 3}) rig.cached(words(100, seed));
  while (rig.engine.stats().cache_tokens_reusable > 100) std::this_thread::yield();
  EXPECT_EQ(rig.engine.stats().prompt_cache_bytes, 200 * kTokenBytes);
  EXPECT_EQ(rig.cached(words(100, 1)), 99U);
}

}  // namespace
}  // namespace tokendraw::test
