#include <gtest/gtest.h>

#include <future>
#include <random>

#include "guide/guides.h"
#include "tokendraw/error.h"

namespace tokendraw::test {
namespace {

using namespace std::chrono_literals;
using Kind = GuidedDecoding::Kind;

void feed(Constraint& constraint, std::string_view text) {
  for (const unsigned char byte : text) constraint.accept(byte);
}

bool takes_bytes(const Constraint& constraint, std::string_view text) try {
  feed(*constraint.fork(), text);
  return true;
} catch (const InvalidRequest&) {
  return false;
}

TEST(Constraint, JsonEndsThoughTheModelPrefersNewlines) {
  const auto constraint =
      GuideCompiler(small_tokenizer())
          .compile(
              {Kind::json, R"({"properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})"});
  std::string text;
  while (!constraint->is_complete() && text.size() < 200) {
    TokenId token = allows(*constraint, '\n') ? '\n' : 0;
    while (!allows(*constraint, token)) ++token;
    constraint->accept(token);
    text += static_cast<char>(token);
  }
  std::erase_if(text, [](char byte) { return byte <= ' '; });
  EXPECT_EQ(text, R"({"ok":false})");
  std::vector<std::uint32_t> mask(9);
  EXPECT_FALSE(constraint->fill_mask(mask));
}

TEST(Constraint, AStringTakesNoSpecialTokenAndNoBrokenCharacter) {
  const auto constraint =
      GuideCompiler(small_tokenizer()).compile({Kind::json, R"({"type": "string"})"});
  feed(*constraint, "\"a");
  EXPECT_TRUE(allows(*constraint, kTrue));
  for (const TokenId token :
       {kGuideEos, kSecondEos, kPad, kLacking, 262, 263, 383, 0xC0, 0x80, 10}) {
    EXPECT_FALSE(allows(*constraint, token)) << token;
  }
  EXPECT_THROW(constraint->accept(kPad), InvalidRequest);
  feed(*constraint, "\xE0");
  EXPECT_FALSE(allows(*constraint, 0x9F));  // Overlong.
  EXPECT_TRUE(allows(*constraint, 0xA0));
}

TEST(Constraint, TakesAMaskShorterThanTheTokenizer) {
  const auto constraint = GuideCompiler(small_tokenizer()).compile({Kind::regex, "a"});
  EXPECT_TRUE(allows(*constraint, 'a', 4));
}

TEST(Constraint, ForksGoTheirOwnWay) {
  const auto first =
      GuideCompiler(small_tokenizer()).compile({Kind::choice, "", {"a", "ab", "acd"}});
  feed(*first, "a");
  const auto second = first->fork();
  feed(*second, "c");
  EXPECT_TRUE(first->is_complete());
  EXPECT_TRUE(allows(*first, 'b'));
  EXPECT_FALSE(second->is_complete());
  EXPECT_FALSE(allows(*second, 'b'));
}

TEST(Constraint, FailsWhenItsGrammarGrowsTooCostly) {
  GuideCompiler compiler(small_tokenizer(), {.token_time = 100us});
  const auto constraint = compiler.compile({Kind::grammar, R"(root ::= root root | "a")"});
  EXPECT_THROW(feed(*constraint, std::string(100'000, 'a')), InvalidRequest);
}

TEST(Constraint, ItsFirstStateIsWithinTheLimitsToo) {
  std::string grammar = "root ::= r0\nr1500 ::= \"a\"\n";
  for (int i = 0; i < 1500; ++i) {
    const std::string next = "r" + std::to_string(i + 1);
    grammar += "r" + std::to_string(i) + " ::= " + next + " | " + next + " \"x\"\n";
  }
  const auto constraint =
      GuideCompiler(small_tokenizer(), {.token_time = 10us}).compile({Kind::grammar, grammar});
  EXPECT_THROW(constraint->accept('a'), InvalidRequest);
}

TEST(Constraint, ForcesOnlyWhatMustFollow) {
  GuideCompiler compiler(small_tokenizer());
  EXPECT_EQ(compiler.compile({Kind::regex, "a{100}"})->forced_after("a"), std::string(32, 'a'));
  const auto constraint = compiler.compile({Kind::choice, "", {"abéc", "abéd", "x", "xy"}});
  EXPECT_EQ(constraint->forced_after("a"), "bé");
  EXPECT_EQ(constraint->forced_after("x"), "");
  EXPECT_EQ(constraint->forced_after("b"), std::nullopt);
}

TEST(Constraint, TakesTheSpecialTokensThatItNames) {
  GuideCompiler compiler(small_tokenizer());
  const std::vector<GuidedDecoding> guides{
      {Kind::choice, "", {"<pad>a", "<end>"}},
      {Kind::regex, R"(\<pad>a)"},
      {Kind::grammar, R"(root ::= "<pad>" "a")"},
      {Kind::grammar, R"(root ::= Token(258) "a")"},
      {Kind::structural_tag, R"({"triggers": ["<p"],
          "structures": [{"begin": "\u003cpad>a", "end": "b"}]})"},
      {Kind::structural_tag, R"({"format": {"type": "tag", "end": "b",
          "begin": {"type": "token", "token": "<pad>"}, "content": {"type": "regex", "pattern": "a"}}})"},
  };
  for (const GuidedDecoding& guide : guides) {
    SCOPED_TRACE(guide.guide);
    const auto constraint = compiler.compile(guide);
    EXPECT_FALSE(allows(*constraint, kSecondEos));
    ASSERT_TRUE(allows(*constraint, kPad));
    constraint->accept(kPad);
    EXPECT_TRUE(allows(*constraint, 'a'));
    EXPECT_FALSE(allows(*constraint, 'b'));
  }
}

TEST(Constraint, CountsAnyTokensAsTokens) {
  const auto constraint =
      GuideCompiler(small_tokenizer())
          .compile(
              {Kind::structural_tag,
               R"({"format": {"type": "any_tokens", "max_tokens": 2, "exclude_tokens": [97]}})"});
  for (const TokenId token : {kPad, TokenId{'a'}}) EXPECT_FALSE(allows(*constraint, token));
  constraint->accept(kTrue);
  constraint->accept(kTrue);
  EXPECT_TRUE(constraint->is_complete());
  EXPECT_FALSE(allows(*constraint, 'b'));
}

// Each character makes a state, so the automaton fills up and is replaced several times.
TEST(Constraint, KeepsItsPlaceThroughALongText) {
  constexpr std::size_t kLength = 40'000;
  const auto constraint =
      GuideCompiler(small_tokenizer(), {.token_time = 1h})
          .compile({Kind::json,
                    R"({"uniqueItems": true, "items": {"type": "string", "maxLength": 40000}})"});
  feed(*constraint, R"(["b", ")");
  const auto early = constraint->fork();
  feed(*constraint, std::string(kLength - 1, 'a'));
  EXPECT_TRUE(takes_bytes(*constraint, R"(a", "c"])"));
  EXPECT_FALSE(takes_bytes(*constraint, "aa"));
  EXPECT_FALSE(takes_bytes(*constraint, R"(", "b")"));
  EXPECT_TRUE(takes_bytes(*early, R"(a"])"));
  EXPECT_FALSE(takes_bytes(*early, R"(b")"));
}

TEST(Constraint, ForksShareTheirMasksBetweenThreads) {
  const auto start = GuideCompiler(small_tokenizer()).compile({Kind::regex, "(a|bb){300}"});
  std::vector<std::future<void>> threads;
  for (const std::string_view part : {"a", "bb", "a", "bb"}) {
    threads.push_back(std::async(std::launch::async, [&start, part] {
      const auto constraint = start->fork();
      for (int i = 0; i < 300; ++i) {
        EXPECT_TRUE(allows(*constraint, 'a'));
        feed(*constraint, part);
      }
      EXPECT_TRUE(constraint->is_complete());
    }));
  }
}

// Tokens that cross every kind of border: of values, of escapes, and of characters.
std::vector<std::string> awkward_pieces(std::mt19937& random) {
  const std::vector<std::string> parts{
      "a", "a", "b", "1",  "0", ".", " ", "\n", "\"",   "\"",   ",",        "[",      "]",
      "{", "}", ":", "\\", "n", "é", "<", "t>", "\xC3", "\xA9", "\xE2\x80", "\u2028", "true"};
  std::vector<std::string> pieces{"a", std::string(32, 'a'), std::string(33, 'a')};
  while (pieces.size() < 400) {
    std::string& piece = pieces.emplace_back();
    for (auto count = 2 + random() % 3; count > 0; --count) piece += parts[random() % parts.size()];
  }
  return byte_pieces(pieces);
}

// Masks take short cuts through the vocabulary, which reading one byte after another does not.
TEST(Constraint, AMaskHoldsExactlyTheTokensWhoseBytesFit) {
  const std::vector<GuidedDecoding> guides{
      {Kind::json_object},
      {Kind::json, R"({"items": {"type": "string", "minLength": 2, "maxLength": 5}})"},
      {Kind::json, R"({"pattern": "^[ab].*\\.$", "minLength": 4, "maxLength": 40})"},
      {Kind::json, R"({"pattern": "ab", "maxLength": 6})"},
      {Kind::json, R"({"properties": {"a": {"const": 1}}, "additionalProperties": {"const": 0}})"},
      {Kind::json, R"({"uniqueItems": true, "minItems": 4,
                       "items": {"enum": ["a", "ab", "é", 1, 10, 1.1, true]}})"},
      {Kind::json, R"({"uniqueItems": true, "minItems": 3, "items": {"pattern": "^[aé]{0,2}$"}})"},
      {Kind::json, R"({"uniqueItems": true, "minItems": 3,
                       "items": {"uniqueItems": true, "items": {"enum": [0, 1]}}})"},
      {Kind::json, R"({"minProperties": 2, "propertyNames": {"enum": ["a", "b"]},
                       "additionalProperties": {"const": 1}})"},
      {Kind::json, R"({"items": {"anyOf": [{"uniqueItems": true, "items": {"enum": ["a", 1]}},
                                           {"minItems": 3, "items": {"const": 1}}]}})"},
      {Kind::regex, "(.{0,3}é)+"},
      {Kind::grammar, R"(root ::= root "," [^,]* | "a")"},
      {Kind::structural_tag, R"({"triggers": ["<t>"],
          "structures": [{"begin": "<t>", "schema": {"type": "array"}, "end": "a"}]})"},
  };
  std::mt19937 random(1);
  const std::vector<std::string> pieces = awkward_pieces(random);
  GuideCompiler compiler(std::make_shared<PieceTokenizer>(pieces));
  std::vector<std::uint32_t> mask(mask_words(pieces.size()));
  for (const GuidedDecoding& guide : guides) {
    auto constraint = compiler.compile(guide);
    std::string text;
    for (int step = 0; step < 60; ++step) {
      if (!constraint->fill_mask(mask)) {
        ASSERT_TRUE(constraint->is_complete()) << guide.guide << " after " << text;
        constraint = compiler.compile(guide);
        text.clear();
        continue;
      }
      std::vector<TokenId> open;
      for (TokenId token = 0; token < std::ssize(pieces); ++token) {
        const bool is_allowed = (mask[token / 32] >> token % 32 & 1) != 0;
        ASSERT_EQ(is_allowed, constraint->forced_after(pieces[token]).has_value())
            << guide.guide << ": " << pieces[token] << " after " << text;
        if (is_allowed) open.push_back(token);
      }
      const TokenId token = open[random() % open.size()];
      constraint->accept(token);
      text += pieces[token];
    }
  }
}

}  // namespace
}  // namespace tokendraw::test
