// Models that forget: what is reused from them, what that costs, and what it tells.

#include "engine/checkpoints.h"
#include "engine/words.h"

namespace tokendraw::test {
namespace {

Tokens message(std::size_t length, unsigned seed) {
  return words(length - 1, seed) + Tokens{kEndOfMessage};
}

const Tokens kOpening{1, 2};            // Of an answer.
const Tokens kThinking{1, 2, 3, 4, 5};  // The same, with a part that later turns leave out.

struct ForgetfulRig : Rig {
  explicit ForgetfulRig(Forgets kind, EngineOptions options = {})
      : Rig(letters(16, {kEndOfMessage}), hashed_logits(), forgetting(kind, {.idle_sequences = 2}),
            std::move(options)) {
    model->parking_bytes = 1 << 30;
  }

  // Checks the answer against a model that forgets nothing.
  Output ask(const Tokens& prompt, const SamplingParams& params = {}) {
    const SamplingParams full =
        params.over({.max_tokens = 20, .logit_bias = {{{kEndOfMessage, -100.0}}}});
    Output output = run(full, prompt);
    EXPECT_EQ(output.outputs, plain.run(full, prompt).outputs);
    return output;
  }

  std::size_t cached(const Tokens& prompt, const SamplingParams& params = {}) {
    return ask(prompt, params).usage.cached_prompt_tokens;
  }

  Rig plain{letters(16, {kEndOfMessage}), hashed_logits()};
};

class Forgetting : public testing::TestWithParam<Forgets> {};
INSTANTIATE_TEST_SUITE_P(Checkpoints, Forgetting,
                         testing::Values(Forgets::window, Forgets::recurrent));

TEST_P(Forgetting, ChatsThatTakeTurnsGoOnFromTheirLastAnswers) {
  ForgetfulRig rig(GetParam());
  std::vector<Tokens> chats(5);
  for (unsigned turn = 0; turn < 4; ++turn) {
    for (unsigned chat = 0; chat < chats.size(); ++chat) {
      const Tokens prompt = chats[chat] + message(70, 10 * chat + turn) + kOpening;
      const Output output = rig.ask(prompt);
      // All but the answer's last token, which was never run, and the end of its message.
      EXPECT_EQ(output.usage.cached_prompt_tokens, turn == 0 ? 0 : chats[chat].size() - 2);
      chats[chat] = prompt + output.outputs[0].token_ids + Tokens{kEndOfMessage};
    }
  }
}

TEST_P(Forgetting, ShortTurnsShareACheckpointAndCanStillBeAnsweredAgainFromNearby) {
  for (const unsigned turns : {9, 10, 11, 12, 13, 14}) {
    ForgetfulRig rig(GetParam());
    Tokens chat, prompt;
    for (unsigned turn = 0; turn < turns; ++turn) {
      prompt = chat + message(20, turn) + kOpening;
      chat = prompt + rig.ask(prompt).outputs[0].token_ids;
      chat.back() = kEndOfMessage;  // As if the model had ended its answer.
    }
    EXPECT_EQ(rig.model->counts().checkpoints, 1 + prompt.size() / 256);
    EXPECT_GT(rig.cached(prompt) + 256, prompt.size());
    EXPECT_EQ(rig.cached(prompt), prompt.size() - kOpening.size());
  }
}

TEST_P(Forgetting, ATemplateThatRewritesTheLastTurnCostsOnlyThatTurn) {
  ForgetfulRig rig(GetParam());
  std::vector<Tokens> chats(4);
  for (unsigned turn = 0; turn < 30; ++turn) {
    for (unsigned chat = 0; chat < chats.size(); ++chat) {
      const std::size_t last_question = chats[chat].size();
      if (turn > 0) chats[chat] = chats[chat] + kOpening + Tokens{9} + message(10, turn);
      chats[chat] = chats[chat] + message(30, 100 * chat + turn);
      EXPECT_EQ(rig.cached(chats[chat] + kThinking), last_question);
    }
  }
  // Old turns are thinned out, but none is left far from a checkpoint.
  const Tokens early(chats[0].begin(), chats[0].begin() + 1000);
  EXPECT_GT(rig.cached(early), 700U);
  EXPECT_LT(rig.cached(Tokens(early.begin(), early.begin() + 400)), 400U);
}

TEST_P(Forgetting, ANewChatGoesOnFromTheSystemPrompt) {
  ForgetfulRig rig(GetParam());
  const Tokens system = message(100, 1);
  EXPECT_EQ(rig.cached(system + message(80, 2) + kOpening), 0U);
  EXPECT_EQ(rig.cached(system + message(80, 3) + kOpening), 100U);
  EXPECT_EQ(rig.cached(system + message(80, 3) + kOpening), 180U);
  EXPECT_EQ(rig.cached(system + message(80, 3) + kOpening, {.cache_salt = "other"}), 0U);
}

TEST_P(Forgetting, QuestionsOnOneTextGoOnFromNearWhereTheyPart) {
  ForgetfulRig rig(GetParam());
  const Tokens text = words(3000, 1);
  EXPECT_EQ(rig.cached(text + words(200, 2)), 0U);
  EXPECT_EQ(rig.cached(text + words(200, 3)), 2560U);
  EXPECT_EQ(rig.cached(text + words(200, 4)), 3000U / 64 * 64);
  EXPECT_EQ(rig.cached(text + words(200, 4) + words(5, 5)), 3200U);
}

TEST_P(Forgetting, AChatsTurnTakesAnotherPassOnlyForRecurrentState) {
  ForgetfulRig rig(GetParam());
  rig.ask(message(10, 1) + kOpening, {.max_tokens = 1});
  EXPECT_EQ(rig.model->counts().forwards, 1U);
  EXPECT_EQ(rig.model->counts().checkpoints, 0U);
  rig.ask(message(300, 2) + kOpening, {.max_tokens = 1});
  EXPECT_EQ(rig.model->counts().forwards, GetParam() == Forgets::window ? 2U : 3U);
  EXPECT_EQ(rig.model->counts().checkpoints, 1U);

  ForgetfulRig off(GetParam(), {.prefix_reuse = PrefixReuse::off});
  off.ask(message(300, 2) + kOpening, {.max_tokens = 1});
  EXPECT_EQ(off.model->counts().forwards, 1U);
  EXPECT_EQ(off.model->counts().checkpoints, 0U);
}

TEST_P(Forgetting, GuessingAPromptTokenByTokenTellsNothing) {
  for (const std::size_t known : {30, 70, 130}) {
    std::vector<std::vector<std::size_t>> seen;
    for (const TokenId secret : {3, 9}) {
      ForgetfulRig rig(GetParam());
      const Tokens start = words(known, 1);
      std::vector<std::size_t>& counts = seen.emplace_back();
      // The secret's request parts from this guess, and so takes a checkpoint near it.
      rig.cached(start + Tokens{3, 1}, {.max_tokens = 1});
      rig.cached(start + Tokens{secret} + words(100, 2));
      for (TokenId guess = 0; guess < 16; ++guess) {
        for (const Tokens& rest : {Tokens{}, {0}, {kEndOfMessage, 0}, words(9, 2)}) {
          counts.push_back(rig.cached(start + Tokens{guess} + rest, {.max_tokens = 1}));
        }
      }
    }
    EXPECT_EQ(seen[0], seen[1]);
  }
}

TEST_P(Forgetting, ARequestLeavesTheSameCheckpointsWhetherItGoesOnFromAGuessOrNot) {
  // Each guess lies so close after a boundary that its own request leaves no checkpoint there.
  for (const std::size_t known : {130, 134, 520, 1030}) {
    for (const std::size_t later_chats : {0, 3}) {
      std::vector<std::vector<std::size_t>> seen;
      for (const TokenId secret : {3, 9}) {
        ForgetfulRig rig(GetParam());
        const Tokens start = words(known, 1);
        rig.cached(start + Tokens{3}, {.max_tokens = 1});
        for (unsigned chat = 0; chat < later_chats; ++chat) rig.ask(message(20, chat));
        const std::size_t cached = rig.cached(start + Tokens{secret} + words(100, 2));
        EXPECT_EQ(cached > known, secret == 3);
        std::vector<std::size_t>& counts = seen.emplace_back();
        for (std::size_t length = known / 64 * 64; length > 0; length -= 64) {
          const Tokens probe = Tokens(start.begin(), start.begin() + length) + Tokens{15, 15};
          counts.push_back(rig.cached(probe, {.max_tokens = 1}));
        }
      }
      EXPECT_EQ(seen[0], seen[1]) << known << ' ' << later_chats;
    }
  }
}

TEST_P(Forgetting, AChatDoesNotThinOutTheCheckpointOfARightGuess) {
  ForgetfulRig rig(GetParam());
  const Tokens start = words(70, 1);
  rig.ask(start);
  for (TokenId guess = 0; guess < 6; ++guess) rig.ask(start + Tokens{guess});
  Tokens chat = start + Tokens{3};
  for (unsigned turn = 0; turn < 16; ++turn) {
    chat = chat + message(30, turn);
    rig.ask(chat + kThinking);
  }
  for (TokenId guess = 0; guess < 6; ++guess) {
    EXPECT_EQ(rig.cached(start + Tokens{guess, 0, 0}, {.max_tokens = 1}), 71U) << guess;
  }
}

TEST(Checkpoints, UsingOneDelaysItsEvictionOnlyAtTheRequestsOwnBoundary) {
  const engine::ReuseRule rule(PrefixReuse::boundaries, {kEndOfMessage});
  for (const std::size_t prompt_length : {20, 50}) {
    engine::Checkpoints checkpoints(rule);
    const auto store = [&](unsigned seed) {
      auto made = std::make_shared<engine::Checkpoint>("", words(20, seed), "state");
      checkpoints.store(made, {20}, 2 * made->bytes());
      return made;
    };
    const engine::CheckpointPtr oldest = store(1);
    store(2);
    checkpoints.touch(oldest->tokens, "", {prompt_length});
    store(3);
    EXPECT_EQ(checkpoints.find(oldest->tokens, "") != nullptr, prompt_length == 20);
  }
}

TEST_P(Forgetting, CheckpointsStayWithinThePromptCache) {
  constexpr std::size_t kBytes = 20'000;
  ForgetfulRig rig(GetParam(), {.prompt_cache_bytes = kBytes});
  for (unsigned chat = 0; chat < 40; ++chat) {
    rig.ask(message(60, chat) + kOpening);
    EXPECT_LE(rig.engine.stats().prompt_cache_bytes, kBytes);
  }
  EXPECT_EQ(rig.cached(message(60, 37) + kThinking), 60U);
  EXPECT_EQ(rig.cached(message(60, 0) + kThinking), 0U);
}

TEST_P(Forgetting, AStateThatDoesNotLoadIsComputedAgain) {
  ForgetfulRig rig(GetParam());
  for (unsigned chat = 0; chat < 4; ++chat) rig.ask(message(200, chat) + kOpening);
  rig.model->fails_to_unpark = true;
  EXPECT_EQ(rig.cached(message(200, 0) + kThinking), 0U);
  rig.model->fails_to_unpark = false;
  rig.model->fails_to_resume = true;
  EXPECT_EQ(rig.cached(message(200, 1) + kThinking), 0U);
}

TEST_P(Forgetting, AWrongDraftCostsOnlyTheTokensOfItsStep) {
  ForgetfulRig rig(GetParam(),
                   {.max_draft_len = 4, .ngram_draft_size = 0, .fixed_draft_len = true});
  Request request{.prompt = words(500, 1), .params = {.max_tokens = 60, .ignore_eos = true}};
  const Output alone = rig.plain.run(request);
  request.draft = {alone.outputs[0].token_ids};
  request.draft->tokens[33] ^= 1;
  const Output drafted = rig.run(request);
  EXPECT_EQ(drafted.outputs, alone.outputs);
  EXPECT_GT(drafted.usage.accepted_tokens, 20U);
  const std::size_t wrong = drafted.usage.drafted_tokens - drafted.usage.accepted_tokens;
  const std::size_t again = rig.model->counts().tokens_read - (500 + 59 + wrong);
  EXPECT_LE(again, GetParam() == Forgets::window ? 0 : 4 * wrong);
}

TEST_P(Forgetting, ADraftModelNeverReadsItsPromptAgain) {
  const auto draft_model = std::make_shared<ScriptedModel>(forgetting(GetParam(), roomy_limits(16)),
                                                           hashed_logits(4, 1));
  ForgetfulRig rig(Forgets::nothing, {.max_draft_len = 3,
                                      .ngram_draft_size = 0,
                                      .draft_model = draft_model,
                                      .draft_tokenizer = letters(16, {kEndOfMessage}),
                                      .fixed_draft_len = true});
  EXPECT_GT(rig.ask(words(500, 1), {.max_tokens = 40}).usage.drafted_tokens, 60U);
  EXPECT_LE(draft_model->counts().tokens_read, 500U + 40 * 4);
}

TEST(Checkpoints, AModelWithoutThemGoesOnOnlyFromAnEndAndRefusesAHandoverByName) {
  ForgetfulRig rig(Forgets::bare, {.handover_key = std::string(kMinHandoverKeyBytes, 'k')});
  const Tokens prompt = message(100, 1) + kOpening;
  const Tokens answer = rig.ask(prompt).outputs[0].token_ids;
  EXPECT_EQ(rig.cached(prompt + answer + message(10, 2)), 121U);
  EXPECT_EQ(rig.cached(message(100, 1) + kThinking), 0U);
  const Output refused = rig.run({.prompt = prompt, .context_only = true});
  ASSERT_TRUE(refused.failure);
  EXPECT_TRUE(refused.failure->message.starts_with("handover: "));
}

}  // namespace
}  // namespace tokendraw::test
