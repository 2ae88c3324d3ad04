#include "text/output_text.h"

#include <gtest/gtest.h>

#include <random>

#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using Texts = std::vector<std::string>;

const std::string kBad = "\uFFFD";

struct Streamed {
  Texts pieces;  // One for each token read, and one for the end.
  std::optional<std::string> stop;

  std::string text() const {
    std::string whole;
    for (const std::string& piece : pieces) whole += piece;
    return whole;
  }
};

// "</s>" is the EOS.
Streamed stream(const Texts& script, const SamplingParams& params = {}) {
  Texts pieces{"</s>"};
  pieces.insert(pieces.end(), script.begin(), script.end());
  const test::PieceTokenizer tokenizer(pieces, {.eos_ids = {0}, .adds_space_prefix = true});
  OutputText output(tokenizer, params);
  Streamed result;
  for (const TokenId token : tokenizer.ids(script)) {
    const bool may_stop = std::ssize(result.pieces) + 1 >= params.min_tokens.value_or(0);
    OutputText copy = output;  // As a beam does.
    const std::string* stop = copy.push(token, may_stop, result.pieces.emplace_back());
    output = copy;
    if (stop != nullptr) {
      result.stop = *stop;
      break;
    }
  }
  output.finish(result.pieces.emplace_back());
  return result;
}

TEST(StopStrings, PartOfACharacterIsRefused) {
  EXPECT_THROW(stream({"€"}, {.stop = Texts{"x", "\x82"}}), InvalidRequest);
}

TEST(StopStrings, HoldBackWhatMayBeginOne) {
  const Streamed result = stream({"ok", "<E", "N", "D>x"}, {.stop = Texts{"<END>"}});
  EXPECT_EQ(result.pieces, (Texts{"ok", "", "", "", ""}));
  EXPECT_EQ(result.stop, "<END>");
}

TEST(StopStrings, ReleaseWhatDidNotMatch) {
  const SamplingParams params{.stop = Texts{"<END>"}};
  EXPECT_EQ(stream({"ok", "<E", "</s>"}, params).pieces, (Texts{"ok", "", "", "<E"}));
  EXPECT_EQ(stream({"<E", "x<"}, params).pieces, (Texts{"", "<Ex", "<"}));
}

TEST(StopStrings, MatchInsideAndAcrossTokens) {
  EXPECT_EQ(stream({"yes", "!;"}, {.stop = Texts{";"}}).text(), "yes!");
  for (const Texts& script : {Texts{"cat"}, Texts{"c", "at"}, Texts{" cats"}}) {
    EXPECT_EQ(stream(script, {.stop = Texts{"cat"}}).stop, "cat");
  }
}

TEST(StopStrings, FirstToCompleteWinsAndThenTheLongest) {
  EXPECT_EQ(stream({"abcd"}, {.stop = Texts{"abcd", "bc"}}).text(), "a");
  EXPECT_EQ(stream({"xabc"}, {.stop = Texts{"c", "abc", "bc"}}).stop, "abc");
}

TEST(StopStrings, DoNotCountBeforeMinTokens) {
  EXPECT_EQ(stream({"a;", "b", ";c"}, {.min_tokens = 2, .stop = Texts{";"}}).text(), "a;b");
}

TEST(StopStrings, MayStayInTheText) {
  const SamplingParams params{.stop = Texts{"<END>"}, .include_stop_str_in_output = true};
  EXPECT_EQ(stream({"ok<E", "ND>x\xE2"}, params).pieces, (Texts{"ok<E", "ND>", ""}));
}

TEST(StopStrings, AgreeWithANaiveSearch) {
  std::mt19937 random(1);
  const auto words = [&](std::size_t most, std::size_t longest) {
    Texts result(1 + random() % most);
    for (std::string& word : result) {
      for (std::size_t n = 1 + random() % longest; n > 0; --n)
        word += Texts{"a", "b", "é"}[random() % 3];
    }
    return result;
  };
  for (int round = 0; round < 3000; ++round) {
    const Texts script = words(10, 3);
    const SamplingParams params{.min_tokens = random() % 4,
                                .stop = words(4, 5),
                                .include_stop_str_in_output = random() % 3 == 0};
    const bool include = *params.include_stop_str_in_output;
    const Streamed result = stream(script, params);

    std::string text;
    std::string released;
    std::optional<std::string> stop;
    for (std::int64_t i = 0; i < std::ssize(script) && !stop; ++i) {
      for (const char byte : script[i]) {
        text += byte;
        for (const std::string& word : *params.stop) {
          const bool counts = i + 1 >= *params.min_tokens && text.ends_with(word);
          if (counts && word.size() > stop.value_or("").size()) stop = word;
        }
        if (stop) break;
      }
      std::size_t held = stop ? stop->size() : 0;
      for (const std::string& word : *params.stop) {
        for (std::size_t size = held + 1; !stop && size <= word.size(); ++size) {
          if (text.ends_with(word.substr(0, size))) held = size;
        }
      }
      released += result.pieces.at(i);
      ASSERT_EQ(released, text.substr(0, text.size() - (include ? 0 : held))) << round;
    }
    ASSERT_EQ(result.stop, stop) << round;
    ASSERT_EQ(result.text(), stop ? released : text) << round;
  }
}

TEST(Detokenizer, KeepsLeadingSpacesAfterAPrompt) {
  EXPECT_EQ(stream({" two", " three"}).pieces, (Texts{" two", " three", ""}));
}

TEST(Detokenizer, WaitsForWholeCharacters) {
  EXPECT_EQ(stream({"\xE2", "\x82", "\xAC"}).pieces, (Texts{"", "", "€", ""}));
  EXPECT_EQ(stream({"\xE2", "\x82"}).pieces, (Texts{"", "", kBad}));
}

TEST(Detokenizer, SkipsSpecialTokensUnlessAsked) {
  EXPECT_EQ(stream({"a", "</s>", "b"}).text(), "ab");
  EXPECT_EQ(stream({"a", "</s>", "b"}, {.skip_special_tokens = false}).text(), "a</s>b");
}

// The counts are those of bytes.decode(errors="replace") in Python.
TEST(Detokenizer, ReplacesEachMaximalIllFormedPart) {
  const std::vector<std::pair<std::string, int>> cases{{"\x80", 1},
                                                       {"\xC0\xAF", 2},
                                                       {"\xE0\x80\x80", 3},
                                                       {"\xE0\xA0", 1},
                                                       {"\xED\xA0\x80", 3},
                                                       {"\xF0\x8F\x80\x80", 4},
                                                       {"\xF4\x90\x80\x80", 4},
                                                       {"\xF5\x80", 2},
                                                       {"\xF0\x9F\x98", 1},
                                                       {"\xE2\xE2\x82", 2},
                                                       {"\xFF", 1}};
  for (const auto& [bytes, count] : cases) {
    std::string expected;
    for (int i = 0; i < count; ++i) expected += kBad;
    Texts single_bytes;
    for (const char byte : bytes) single_bytes.emplace_back(1, byte);
    EXPECT_EQ(stream({bytes + "z"}).text(), expected + "z");
    EXPECT_EQ(stream(single_bytes).text(), expected);
  }
  const std::string edges = "\u0080\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF";
  EXPECT_EQ(stream({edges}).text(), edges);
}

TEST(Detokenizer, DropsOnlyThePrefixSpaceOfAWholeText) {
  const Texts pieces{"<s>", " one", " two"};
  const test::PieceTokenizer sentence_piece(pieces, {.bos_id = 0, .adds_space_prefix = true});
  const std::vector<TokenId> tokens{0, 1, 2};
  EXPECT_EQ(detokenize(sentence_piece, tokens, true), "one two");
  EXPECT_EQ(detokenize(sentence_piece, tokens, false), "<s>one two");
  EXPECT_EQ(detokenize(test::PieceTokenizer(pieces, {.bos_id = 0}), tokens, true), " one two");
}

}  // namespace
}  // namespace tokendraw
