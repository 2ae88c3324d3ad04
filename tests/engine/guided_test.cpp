#include <set>

#include "engine/rig.h"

namespace tokendraw::test {
namespace {

using Kind = GuidedDecoding::Kind;

constexpr TokenId kEos = 256;
constexpr TokenId kOtherEos = 257;

std::shared_ptr<PieceTokenizer> bytes() {
  return pieces(byte_pieces({"</s>", "<|end|>"}), {.eos_ids = {kEos, kOtherEos}});
}

SamplingParams guided(Kind kind, std::string guide, const SamplingParams& more = {}) {
  return more.over({.guided_decoding = {{kind, std::move(guide)}}});
}

NextLogits spelling(std::string_view text) {
  Tokens tokens(text.begin(), text.end());
  tokens.push_back(kEos);
  return script(tokens);
}

TEST(Guided, JsonEndsThoughTheModelPrefersNewlines) {
  Rig rig(bytes(), script({'\n'}));
  SequenceOutput output =
      rig.first(guided(Kind::json, R"({"type": "object", "properties": {"a": {"type": "boolean"}},
                             "required": ["a"], "additionalProperties": false})"));
  EXPECT_EQ(output.finish_reason, FinishReason::stop);
  std::erase_if(output.text, [](char c) { return c <= ' '; });
  EXPECT_TRUE(output.text == R"({"a":true})" || output.text == R"({"a":false})") << output.text;
}

TEST(Guided, EveryEosIdIsMaskedUntilTheValueIsComplete) {
  Rig rig(bytes(), spelling(R"("abc")"));
  const SequenceOutput output = rig.first(
      guided(Kind::json, R"({"type": "string"})", {.logit_bias = {{{kOtherEos, 100.0}}}}));
  EXPECT_EQ(output.text, R"("abc")");
  EXPECT_EQ(output.token_ids.back(), kOtherEos);
}

TEST(Guided, ACompleteGrammarBeatsMinTokensAndIgnoreEos) {
  Rig rig(bytes(), hashed_logits());
  const SequenceOutput output =
      rig.first(guided(Kind::regex, "ab", {.min_tokens = 9, .ignore_eos = true}));
  EXPECT_EQ(output.text, "ab");
  EXPECT_EQ(output.finish_reason, FinishReason::stop);
}

TEST(Guided, AStopStringCountsOnlyIfWhatItLeavesSatisfiesTheGrammar) {
  Rig rig(bytes(), spelling("[1, 2], [3], [4]"));
  for (const bool beams : {false, true}) {
    const SequenceOutput output =
        rig.first(guided(Kind::regex, R"(\[[0-9, ]+\](, \[\d\])*)",
                         {.stop = Strings{", "}, .use_beam_search = beams}));
    EXPECT_EQ(output.text, "[1, 2]");
    EXPECT_EQ(std::get<std::string>(output.stop_reason), ", ");
  }
}

TEST(Guided, BeamsFindEachChoiceOnce) {
  Rig rig(bytes(), hashed_logits());
  const Output output =
      rig.run({.n = 4,
               .end_id = kEos,
               .use_beam_search = true,
               .guided_decoding = {{.kind = Kind::choice, .choices = {"is red", "is blue"}}}});
  std::multiset<std::string> found;
  for (const SequenceOutput& one : output.outputs) found.insert(one.text);
  EXPECT_EQ(found, std::multiset<std::string>({"is blue", "is red"}));
}

TEST(Guided, AnAmbiguousGrammarRunsOnBesideAnotherStream) {
  Rig rig(bytes(), hashed_logits());
  const SamplingParams plain{.max_tokens = 700, .ignore_eos = true};
  const Tokens alone = rig.tokens(plain);
  Generation lines = rig.submit(
      guided(Kind::grammar, "root ::= line+\nline ::= [^\\n]+ \"\\n\"?",
             {.max_tokens = 700, .bad_token_ids = std::vector<Tokens>{{kEos}, {kOtherEos}}}));
  EXPECT_EQ(rig.tokens(plain), alone);
  const Output output = lines.wait();
  ASSERT_FALSE(output.failure);
  EXPECT_EQ(output.outputs.at(0).token_ids.size(), 700U);
}

TEST(Guided, ARefusedGrammarIsTheFirstPiece) {
  Rig rig(bytes(), hashed_logits());
  const Output first = rig.submit(guided(Kind::regex, "(")).next().value();
  EXPECT_TRUE(first.finished);
  EXPECT_EQ(first.failure.value().field, "guided_decoding");
  rig.expect_nothing_held();
}

}  // namespace
}  // namespace tokendraw::test
