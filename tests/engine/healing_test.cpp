#include "engine/rig.h"

namespace tokendraw::test {
namespace {

// The model prefers lower ids, whatever came before.
struct Healing : ::testing::Test {
  void start(const Strings& list, const PieceOptions& options = {}) {
    tokenizer = pieces(list, options);
    rig.emplace(tokenizer, [](const Context&, std::span<float> row) {
      for (std::size_t id = 0; id < row.size(); ++id) row[id] = -static_cast<float>(id);
    });
  }

  static Request healing(std::string prompt, SamplingParams params = {}) {
    params.token_healing = true;
    params.max_tokens = params.max_tokens.value_or(2);
    return {.prompt = std::move(prompt), .params = params};
  }

  const Strings url{"x", "://", ":/", ":", "http", "/"};
  std::shared_ptr<PieceTokenizer> tokenizer;
  std::optional<Rig> rig;
};

TEST_F(Healing, TheFirstTokenStandsForThePromptsLastAndTheTextIsWhatIsNew) {
  start(url);
  const Request request = healing("http:", {.logprobs = 0, .prompt_logprobs = 0});
  const Output output = rig->run(request);
  EXPECT_EQ(output.prompt_token_ids, tokenizer->ids({"http"}));
  EXPECT_EQ(output.whole_prompt(), tokenizer->ids({"http", ":"}));
  EXPECT_EQ(output.prompt_logprobs.size(), 1U);
  EXPECT_EQ(output.usage.prompt_tokens, 1U);
  EXPECT_EQ(output.usage.completion_tokens, 2U);
  EXPECT_EQ(output.outputs.at(0).token_ids, tokenizer->ids({"://", "x"}));
  EXPECT_EQ(output.outputs[0].text, "//x");
  EXPECT_EQ(output.outputs[0].token_texts, Strings({"//", "x"}));
  const Output streamed = joined(rig->stream(request));
  EXPECT_EQ(streamed.outputs, output.outputs);
  EXPECT_EQ(streamed.taken_back_token, output.taken_back_token);
}

TEST_F(Healing, TheDrawIsTheModelsAmongTheTokensThatStartSo) {
  start(url);
  const Output output = rig->run(healing(
      "http:", {.temperature = 1, .logprobs = 6, .logprobs_mode = LogprobsMode::processed}));
  const std::vector<LogprobRecord>& records = output.outputs.at(0).logprobs;
  ASSERT_EQ(records.at(0).top.size(), 3U);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(records[0].top[i].token, i + 1);
    EXPECT_NEAR(records[0].top[i].logprob, -i - std::log(1 + std::exp(-1) + std::exp(-2)), 1e-5);
  }
  EXPECT_EQ(records.at(1).top.size(), 6U);
}

TEST_F(Healing, EachBeamAndSampleHeals) {
  start(url);
  const Output beams =
      rig->run(healing("http:", {.n = 3, .max_tokens = 1, .use_beam_search = true}));
  Strings texts;
  for (const SequenceOutput& beam : beams.outputs) texts.push_back(beam.text);
  EXPECT_EQ(texts, Strings({"//", "/", ""}));
  const Output samples =
      rig->run(healing("http:", {.temperature = 9, .seed = 1, .n = 8, .max_tokens = 1}));
  for (const SequenceOutput& sample : samples.outputs) {
    EXPECT_EQ(":" + sample.text, tokenizer->piece(sample.token_ids.at(0)));
  }
}

TEST_F(Healing, StopStringsSeeOnlyWhatIsNew) {
  start(url);
  EXPECT_EQ(rig->run(healing("http:", {.stop = Strings{":"}})).outputs.at(0).text, "//x");
  EXPECT_EQ(rig->run(healing("http:", {.stop = Strings{"/x"}})).outputs.at(0).text, "/");
}

// Otherwise a prompt that ends in its own stop token would get nothing.
TEST_F(Healing, GivingTheSameTokenAgainIsNoStop) {
  start({"x", "\n", "a"});
  const Output output = rig->run(healing("a\n", {.stop_token_ids = Tokens{1}}));
  EXPECT_EQ(output.outputs.at(0).text, "x");
  EXPECT_EQ(rig->run(healing("a\n", {.min_tokens = 2, .stop_token_ids = Tokens{1}})).outputs,
            output.outputs);
}

TEST_F(Healing, NoPenaltyOrBanChangesThePromptsLastWord) {
  start({"cat", "cats", "a ", "x"});
  for (SamplingParams params : std::vector<SamplingParams>{{.repetition_penalty = 9},
                                                           {.presence_penalty = 9},
                                                           {.dry_multiplier = 9},
                                                           {.logit_bias = {{{0, -100}}}},
                                                           {.allowed_token_ids = Tokens{1, 3}},
                                                           {.bad_token_ids = {{{0}}}},
                                                           {.no_repeat_ngram_size = 2}}) {
    params.max_tokens = 1;
    EXPECT_EQ(rig->run(healing("xa catxa cat", params)).outputs.at(0).token_ids, Tokens{0});
  }
}

TEST_F(Healing, ALastTokenMayBePartOfACharacter) {
  start({"x", "\xAC!", "\xE2\x82", "\xAC"});
  EXPECT_EQ(rig->run(healing("€")).outputs.at(0).text, "!x");
}

TEST_F(Healing, ASentencePieceSpaceIsPartOfTheToken) {
  start({"x", "cats", " cats", " cat", " ", "<s>"}, {.bos_id = 5, .adds_space_prefix = true});
  EXPECT_EQ(rig->run(healing("cat")).outputs.at(0).token_ids, tokenizer->ids({" cats", "x"}));
  EXPECT_EQ(rig->run(healing("cat")).outputs.at(0).text, "sx");
  EXPECT_EQ(rig->run(healing("cat ")).outputs.at(0).text, "catsx");
}

TEST_F(Healing, SpecialTokensAreNeitherTakenBackNorOffered) {
  start({"<e>", "<s>", "<b", "<", "a"}, {.eos_ids = {0}, .special_ids = {1}});
  const Output special = rig->run(healing("a<s>"));
  EXPECT_FALSE(special.taken_back_token);
  EXPECT_EQ(special.prompt_token_ids, Tokens({4, 1}));
  EXPECT_EQ(rig->run(healing("a<")).outputs.at(0).text, "b");
}

TEST_F(Healing, ARequestThatOnlyScoresKeepsItsPrompt) {
  start(url);
  EXPECT_EQ(rig->run(healing("http:", {.max_tokens = 0})).prompt_token_ids.size(), 2U);
}

TEST_F(Healing, ALoneTokenGivesWayToBos) {
  start({"ab", "a", "<s>"}, {.bos_id = 2});
  const Output output = rig->run(healing("a", {.add_special_tokens = false}));
  EXPECT_EQ(output.prompt_token_ids, Tokens{2});
  EXPECT_EQ(output.outputs.at(0).text, "bab");
}

TEST_F(Healing, WhatCannotBeHealedIsRefusedByName) {
  start(url);
  EXPECT_EQ(rig->refused(healing("http")), "token_healing");
  const GuidedDecoding guide{GuidedDecoding::Kind::regex, "x+"};
  EXPECT_EQ(rig->refused(healing("http:", {.guided_decoding = guide})), "token_healing");
}

}  // namespace
}  // namespace tokendraw::test
