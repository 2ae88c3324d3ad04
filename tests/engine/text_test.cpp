#include "engine/rig.h"

namespace tokendraw::test {
namespace {

// Streams a model that says `said` and then "</s>", which is EOS. A beam search must agree.
std::vector<Output> saying(Strings said, SamplingParams params) {
  said.emplace_back("</s>");
  const auto eos = static_cast<TokenId>(said.size() - 1);
  Rig rig(pieces(said, {.eos_ids = {eos}}), script(counting(said.size(), eos + 1)));
  std::vector<Output> stream = rig.stream({Tokens{0}, params});
  const SequenceOutput whole = joined(stream).outputs.at(0);
  EXPECT_EQ(whole, rig.first(params));

  params.use_beam_search = true;
  const SequenceOutput beam = rig.first(params);
  EXPECT_EQ(beam.token_texts, whole.token_texts);
  EXPECT_EQ(std::tie(beam.text, beam.token_ids, beam.finish_reason, beam.stop_reason),
            std::tie(whole.text, whole.token_ids, whole.finish_reason, whole.stop_reason));
  return stream;
}

SequenceOutput said(Strings list, const SamplingParams& params) {
  return joined(saying(std::move(list), params)).outputs.at(0);
}

TEST(Text, AStopStringAcrossTokensIsNeverStreamed) {
  const auto stream = saying({"ok", "<E", "N", "D>x"}, {.stop = Strings{"<END>"}});
  EXPECT_EQ(texts(stream), Strings{"ok"});
  EXPECT_EQ(stream.back().outputs.at(0).finish_reason, FinishReason::stop);
  EXPECT_EQ(std::get<std::string>(stream.back().outputs[0].stop_reason), "<END>");
  EXPECT_EQ(stream.back().usage.completion_tokens, 4U);
}

TEST(Text, WhatComesBeforeAStopOrOnlyBeginsOneIsReleased) {
  EXPECT_EQ(said({"yes", "!;"}, {.stop = Strings{";"}}).text, "yes!");
  EXPECT_EQ(said({"ok", "<E"}, {.stop = Strings{"<END>"}}).text, "ok<E");
  EXPECT_EQ(said({"ok", "<E", "N"}, {.max_tokens = 2, .stop = Strings{"<END>"}}).text, "ok<E");
  EXPECT_EQ(said({"yes", "!;x"}, {.stop = Strings{";"}, .include_stop_str_in_output = true}).text,
            "yes!;");
}

TEST(Text, AStopStringMatchesHoweverItIsTokenized) {
  for (const Strings& list : {Strings{"cat"}, Strings{"c", "at"}, Strings{" cats"}}) {
    EXPECT_EQ(std::get<std::string>(said(list, {.stop = Strings{"cat"}}).stop_reason), "cat");
  }
}

TEST(Text, AStopBeatsLengthButNotMinTokens) {
  EXPECT_EQ(said({"a", ";"}, {.max_tokens = 2, .stop = Strings{";"}}).finish_reason,
            FinishReason::stop);
  EXPECT_EQ(said({"a;", "b;", "c"}, {.min_tokens = 2, .stop = Strings{";"}}).text, "a;b");
}

TEST(Text, AStopTokenShowsOnlyIfAskedFor) {
  SamplingParams params{.stop_token_ids = Tokens{1}};
  const SequenceOutput output = said({"a", "b", "c"}, params);
  EXPECT_EQ(output.text, "a");
  EXPECT_EQ(output.token_ids, Tokens({0, 1}));
  EXPECT_EQ(std::get<TokenId>(output.stop_reason), 1);
  params.include_stop_str_in_output = true;
  EXPECT_EQ(said({"a", "b", "c"}, params).text, "ab");
}

TEST(Text, AnyEosIdStopsUnlessIgnored) {
  Rig rig(letters(8, {2, 7}), script({4, 7, 5}));
  EXPECT_EQ(rig.tokens({}), Tokens({4, 7}));
  EXPECT_EQ(rig.first({.max_tokens = 3, .ignore_eos = true}).text, "ef");
  EXPECT_EQ(rig.first({.max_tokens = 3, .ignore_eos = true, .skip_special_tokens = false}).text,
            "ehf");
}

TEST(Text, WithoutDetokenizingStopStringsStillStop) {
  const SequenceOutput output = said({"a", ";", "b"}, {.stop = Strings{";"}, .detokenize = false});
  EXPECT_EQ(output.text, "");
  EXPECT_EQ(output.token_ids, Tokens({0, 1}));
}

TEST(Text, SentencePieceSpacesSurviveAStream) {
  Rig rig(pieces({" one", " two", " three"}, {.adds_space_prefix = true}), script({1, 2}));
  EXPECT_EQ(texts(rig.stream({"one", {.max_tokens = 2}})), Strings({" two", " three"}));
}

TEST(Text, ByteTokensAreSentAsWholeCharacters) {
  const auto stream = saying({"\xE2", "\x82", "\xAC"}, {.max_tokens = 3, .logprobs = 0});
  EXPECT_EQ(texts(stream), Strings{"€"});
  EXPECT_EQ(joined(stream).outputs.at(0).logprobs.size(), 3U);
  EXPECT_EQ(said({"\xE2", "\x82", "\xAC"}, {.max_tokens = 2}).text, "\uFFFD");
}

TEST(Text, EachTokenHasTheCharactersThatItCompletes) {
  const auto token_texts = [](Strings list, SamplingParams params) {
    params.logprobs = 0;
    return said(std::move(list), params).token_texts;
  };
  EXPECT_EQ(token_texts({"a\xE2", "\x82", "\xAC!"}, {}), Strings({"a", "", "€!", ""}));
  EXPECT_EQ(token_texts({"ok<", "E", ">x"}, {.stop = Strings{"<E>"}}), Strings({"ok<", "E", ">x"}));
  EXPECT_EQ(token_texts({"a", "b"}, {.stop_token_ids = Tokens{1}}), Strings({"a", ""}));
  EXPECT_EQ(
      token_texts({"a", "b"}, {.stop_token_ids = Tokens{1}, .include_stop_str_in_output = true}),
      Strings({"a", "b"}));
  EXPECT_EQ(token_texts({"a"}, {.detokenize = false}), Strings({"", ""}));
}

}  // namespace
}  // namespace tokendraw::test
