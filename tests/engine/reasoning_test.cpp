#include <gmock/gmock.h>

#include "engine/rig.h"

namespace tokendraw::test {
namespace {

class Reasoning : public testing::Test {
 protected:
  static constexpr TokenId kEnd = 256;

  // Only the first five are special. The last three hold the ends of markers.
  const std::shared_ptr<PieceTokenizer> tokenizer =
      pieces(byte_pieces({"</s>", "<think>", "</think>", "<|channel|>", "<|pad|>", "\n\n", "]4",
                          "]\n", "\n4"}),
             {.eos_ids = {kEnd}, .special_ids = {257, 258, 259, 260}});
  const ReasoningMarkers may_open{"<think>", "\n</think>"};
  const ReasoningMarkers is_open{"<think>", "\n</think>", true};
  const ReasoningMarkers plain{"[T]", "[/T]"};
  const ReasoningMarkers channels{"<|channel|>analysis:", "<|pad|>assistant"};

  static GuidedDecoding regex(std::string pattern) {
    return {GuidedDecoding::Kind::regex, std::move(pattern)};
  }

  // The model says `text` if it may. Its stream, its beams and its drafts must all agree.
  SequenceOutput say(const std::string& text, const ReasoningMarkers& markers,
                     const SamplingParams& params = {}) {
    const Tokens tokens = tokenizer->encode(text + "</s>", false);
    Request request{.prompt = Tokens{0},
                    .params = params.over({.max_tokens = 60, .logprobs = 0}),
                    .reasoning = markers};
    Rig rig(tokenizer, script(tokens));
    const Output whole = rig.run(request);
    const SequenceOutput& output = whole.outputs.at(0);
    EXPECT_EQ(whole.usage.reasoning_tokens, output.reasoning_tokens);
    expect_stream(rig.stream(request), output);

    Rig drafting(tokenizer, script(tokens), {}, {.fixed_draft_len = true});
    request.draft = {tokens};
    EXPECT_EQ(drafting.run(request).outputs.at(0), output);

    request.draft.reset();
    request.params.use_beam_search = true;
    SequenceOutput beam = rig.run(request).outputs.at(0);
    expect_stream(rig.stream(request), beam);
    beam.logprobs = output.logprobs;
    beam.cumulative_logprob = output.cumulative_logprob;
    beam.beam_score.reset();
    EXPECT_EQ(beam, output);
    return output;
  }

  // No chunk may call a token the answer's that turns out to be reasoning.
  static void expect_stream(const std::vector<Output>& stream, const SequenceOutput& whole) {
    EXPECT_EQ(joined(stream).outputs.at(0), whole);
    std::size_t left = whole.reasoning_tokens;
    for (const Output& chunk : stream) {
      for (const SequenceOutput& output : chunk.outputs) {
        EXPECT_EQ(output.reasoning_tokens, std::min(left, output.token_ids.size()));
        left -= output.reasoning_tokens;
      }
    }
  }

  static Strings parts(const SequenceOutput& output) { return {output.reasoning, output.text}; }
};

TEST_F(Reasoning, IsReturnedApartWithoutItsMarkers) {
  const SequenceOutput output = say("<think>\na\n\nb\n</think>\n\n 4", may_open);
  EXPECT_EQ(parts(output), Strings({"a\n\nb", " 4"}));
  EXPECT_EQ(output.reasoning_tokens, 8U);
  EXPECT_EQ(output.token_texts,
            Strings({"<think>", "\n", "a", "\n\n", "b", "\n", "</think>", "\n\n", " ", "4", ""}));
  EXPECT_EQ(parts(say("é<|pad|>!</think>4", is_open)), Strings({"é!", "4"}));
  EXPECT_EQ(parts(say("\n[T]a[/[/T]b[/T]", plain)), Strings({"a[/", "b[/T]"}));
  EXPECT_EQ(parts(say("<think></think>", may_open)), Strings({"", ""}));
}

TEST_F(Reasoning, OpensOnlyAtTheStart) {
  for (const std::string text : {"a[T]b[/T]c", "[Tb]", "\n[x", "[T", "\n\n\n\n\n[T]a"}) {
    const SequenceOutput output = say(text, plain);
    EXPECT_EQ(parts(output), Strings({"", text}));
    EXPECT_EQ(output.reasoning_tokens, 0U);
  }
}

TEST_F(Reasoning, ATokenThatEndsTheMarkerAndBeginsTheAnswerIsTheAnswers) {
  const SequenceOutput output = say("[T]a[/T]42", plain);
  EXPECT_EQ(parts(output), Strings({"a", "42"}));
  EXPECT_EQ(Strings(output.token_texts.begin() + output.reasoning_tokens, output.token_texts.end()),
            Strings({"4", "2", ""}));
}

TEST_F(Reasoning, ThatIsCutOffKeepsWhatWasHeldBack) {
  const SequenceOutput output = say("[T]ab\n[/T]", plain, {.max_tokens = 8});
  EXPECT_EQ(parts(output), Strings({"ab\n[/", ""}));
  EXPECT_EQ(output.finish_reason, FinishReason::length);
  EXPECT_EQ(say("ab", is_open).reasoning_tokens, 3U);
}

TEST_F(Reasoning, HidesStopStrings) {
  const SamplingParams stops{.stop = Strings{"\n", ".", "["}};
  EXPECT_EQ(parts(say("\n[T]a.\nb[/T]\n\nc.d", plain, stops)), Strings({"a.\nb", "c"}));
  const SequenceOutput early = say("[Tab", plain, stops);
  EXPECT_EQ(early.text, "");
  EXPECT_EQ(std::get<std::string>(early.stop_reason), "[");
}

TEST_F(Reasoning, IsClosedAtTheBudgetWhateverIsBanned) {
  const SamplingParams budget{.bad_token_ids = {{{'\n'}, {258}}}, .thinking_token_budget = 3};
  SequenceOutput output = say("abcdefg", is_open, budget);
  EXPECT_EQ(parts(output), Strings({"abc", "fg"}));
  EXPECT_EQ(output.token_ids, Tokens({'a', 'b', 'c', '\n', 258, 'f', 'g', kEnd}));
  EXPECT_EQ(parts(say("<think>abcdefg", may_open, budget)), Strings({"abc", "fg"}));
  EXPECT_EQ(parts(say("abcdefg", may_open, budget)), Strings({"", "abcdefg"}));
  EXPECT_EQ(parts(say("abcd", is_open, {.thinking_token_budget = 0})), Strings({"", "cd"}));
  // A close that the model has begun is finished, not repeated.
  EXPECT_EQ(parts(say("[T]a[/xyz", plain, budget)), Strings({"a", "z"}));
}

TEST_F(Reasoning, ABudgetLeavesTheOtherRulesAsTheyAre) {
  const SequenceOutput output =
      say("a</think>b", is_open, {.ignore_eos = true, .thinking_token_budget = 9});
  EXPECT_EQ(output.token_ids.size(), 60U);
  EXPECT_EQ(say("ab", {}, {.thinking_token_budget = 0}).text, "ab");
  Rig rig(tokenizer, hashed_logits());
  EXPECT_EQ(rig.refused({.thinking_token_budget = 9}), "thinking_token_budget");
}

TEST_F(Reasoning, ComesBeforeTheGuide) {
  const SamplingParams digits{.guided_decoding = regex("[0-9]{2}")};
  EXPECT_EQ(parts(say("so\n</think>\n\n57", is_open, digits)), Strings({"so", "57"}));
  EXPECT_EQ(parts(say("<think>so</think>57", may_open, digits)), Strings({"so", "57"}));
  EXPECT_EQ(parts(say("57", may_open, digits)), Strings({"", "57"}));
  // The guide cannot take part of a token, so the marker and the line break come on their own.
  EXPECT_EQ(say("[T]a[/T]4", plain, digits).text, "");
  EXPECT_EQ(say("a</think>\n42", is_open, digits).text.size(), 2U);
}

TEST_F(Reasoning, SharesItsFirstTokensWithTheGuide) {
  const SamplingParams guide{.guided_decoding = regex("\\[T?x\\]")};
  EXPECT_EQ(parts(say("[Tx]", plain, guide)), Strings({"", "[Tx]"}));
  EXPECT_EQ(parts(say("[T]a[/T][x]", plain, guide)), Strings({"a", "[x]"}));

  const SamplingParams final{.guided_decoding = {{GuidedDecoding::Kind::grammar,
                                                  R"(root ::= "<|channel|>final:" [0-9])"}}};
  const std::string answer = "<|channel|>final:7";
  EXPECT_EQ(parts(say("<|channel|>analysis:a<|pad|>assistant" + answer, channels, final)),
            Strings({"a", answer}));
  const SequenceOutput direct = say(answer, channels, final);
  EXPECT_EQ(parts(direct), Strings({"", answer}));
  EXPECT_EQ(direct.token_ids.front(), 259);
}

TEST_F(Reasoning, AnyAnswerThatEndsSatisfiesItsGuide) {
  Rig rig(tokenizer, hashed_logits());
  const std::map<TokenId, double> markers_often{{257, 5}, {258, 4}, {'[', 5}, {'/', 5}, {'T', 5},
                                                {']', 5}, {261, 4}, {262, 5}, {263, 4}, {264, 4}};
  std::size_t reasoned = 0;
  for (const ReasoningMarkers& markers : {may_open, is_open, plain, channels}) {
    const Output output = rig.run({.prompt = Tokens{0},
                                   .params = {.temperature = 1.5,
                                              .seed = 1,
                                              .n = 16,
                                              .max_tokens = 90,
                                              .logit_bias = markers_often,
                                              .guided_decoding = regex("\\[?[45]{2}"),
                                              .thinking_token_budget = 30},
                                   .reasoning = markers});
    ASSERT_EQ(output.outputs.size(), 16U);
    for (const SequenceOutput& one : output.outputs) {
      EXPECT_EQ(one.finish_reason, FinishReason::stop);
      EXPECT_THAT(one.text, testing::MatchesRegex("\\[?[45]{2}"));
      reasoned += one.reasoning_tokens > 0 ? 1 : 0;
    }
  }
  EXPECT_GT(reasoned, 24U);
}

TEST_F(Reasoning, AStopStringThatNamesASpecialTokenStopsThere) {
  const SamplingParams stop{.stop = Strings{"<|pad|>", "<|"}};
  SequenceOutput output = say("a<|channel|>b<|pad|>c", {}, stop);
  EXPECT_EQ(output.text, "ab");
  EXPECT_EQ(output.token_ids.back(), 260);
  EXPECT_EQ(std::get<std::string>(output.stop_reason), "<|pad|>");
  EXPECT_EQ(say("a<|pad|>c", {}, stop.over({.include_stop_str_in_output = true})).text, "a<|pad|>");
  EXPECT_EQ(say("a<|pad|>c<|pad|>d", {}, stop.over({.min_tokens = 3})).text, "ac");
  EXPECT_EQ(parts(say("a<|pad|></think>b<|pad|>c", is_open, stop)), Strings({"a", "b"}));
}

}  // namespace
}  // namespace tokendraw::test
