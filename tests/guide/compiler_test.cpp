#include "guide/compiler.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using namespace std::chrono_literals;
using Kind = GuidedDecoding::Kind;

constexpr TokenId kEos = 256, kSecondEos = 257, kSpecial = 258, kLacking = 259, kTrue = 260;

std::shared_ptr<const Tokenizer> small_tokenizer() {
  return std::make_shared<test::PieceTokenizer>(
      test::byte_pieces({"</s>", "<end>", "<pad>", "", "true", "\n\n", "\xED\xA0"}),
      test::PieceOptions{.eos_ids = {kEos, kSecondEos}, .special_ids = {kSpecial}});
}

// Every word of three letters too, so that masks take work.
std::shared_ptr<const Tokenizer> large_tokenizer() {
  std::vector<std::string> words(26 * 26 * 26);
  for (int i = 0; i < std::ssize(words); ++i) {
    words[i] = {static_cast<char>('a' + i / 676), static_cast<char>('a' + i / 26 % 26),
                static_cast<char>('a' + i % 26)};
  }
  return std::make_shared<test::PieceTokenizer>(test::byte_pieces(words));
}

// Takes many minutes over large_tokenizer().
GuidedDecoding hard_guide() {
  std::string grammar = "root ::= r0\nr2000 ::= [a-z]\n";
  for (int i = 0; i < 2000; ++i) {
    const std::string next = "r" + std::to_string(i + 1);
    grammar += "r" + std::to_string(i) + " ::= " + next + " [a-z] | [a-z] " + next + "\n";
  }
  return {Kind::grammar, grammar};
}

bool allows(Constraint& constraint, TokenId token, std::size_t words = 12) {
  std::vector<std::uint32_t> mask(words, ~0U);
  constraint.fill_mask(mask);
  return (mask.at(token / 32) >> token % 32 & 1) != 0;
}

void feed(Constraint& constraint, std::string_view text) {
  for (const unsigned char byte : text) constraint.accept(byte);
}

std::string error_of(GuideCompiler& compiler, const GuidedDecoding& guide) {
  try {
    compiler.compile(guide);
  } catch (const InvalidRequest& error) {
    return error.what();
  }
  return "accepted";
}

// A guide in the cache is answered on the caller's thread.
bool is_cached(GuideCompiler& compiler, const GuidedDecoding& guide) {
  const auto here = std::make_shared<std::atomic<bool>>(false);
  const auto ticket = compiler.compile(guide, [here, caller = std::this_thread::get_id()](auto) {
    *here = std::this_thread::get_id() == caller;
  });
  return *here;
}

#define EXPECT_SAYS(message, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, message)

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
       {kEos, kSecondEos, kSpecial, kLacking, 262, 263, 383, 0xC0, 0x80, 10}) {
    EXPECT_FALSE(allows(*constraint, token)) << token;
  }
  EXPECT_THROW(constraint->accept(kSpecial), InvalidRequest);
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
  GuideCompiler compiler(small_tokenizer(), {.token_time = 5ms});
  const auto constraint =
      compiler.compile({Kind::grammar, "root ::= \"a\"{60} s\ns ::= s s | \"a\""});
  EXPECT_THROW(feed(*constraint, std::string(100'000, 'a')), InvalidRequest);
}

// Each of these fails without the patch of its name in cmake/xgrammar.
TEST(XgrammarPatch, WideClassRanges) {
  GuideCompiler compiler(std::make_shared<test::PieceTokenizer>(
      std::vector<std::string>{"x", "xa", "xba", "xbxa", "xb\"", "xbb"}));
  const auto repeated = compiler.compile({Kind::grammar, R"(root ::= [a-z\u2022]{200})"});
  EXPECT_TRUE(allows(*repeated, 5));
  EXPECT_FALSE(allows(*repeated, 4));
}

TEST(XgrammarPatch, TokenPrefixes) {
  GuideCompiler compiler(
      std::make_shared<test::PieceTokenizer>(std::vector<std::string>{"xa", "xbxa"}));
  EXPECT_TRUE(allows(*compiler.compile({Kind::regex, "xbxa"}), 1));
}

TEST(XgrammarPatch, BoundedJumpForward) {
  GuideCompiler compiler(small_tokenizer());
  const std::string most(32, 'a');
  // A finite grammar first, so that the test fails where the second would hang.
  ASSERT_EQ(compiler.compile({Kind::regex, "a{100}"})->forced_after("a"), most);
  EXPECT_EQ(compiler.compile({Kind::grammar, R"(root ::= "a" root)"})->forced_after("a"), most);
}

TEST(GuideCompiler, KeepsRecentGuidesWithinItsBudget) {
  GuideCompiler compiler(small_tokenizer(), {.cache_bytes = 40'000});
  const GuidedDecoding kept{Kind::regex, "kept"};
  const GuidedDecoding dropped{Kind::regex, "dropped"};
  compiler.compile(kept);
  compiler.compile(dropped);
  for (int i = 0; i < 80; ++i) {
    compiler.compile({Kind::regex, std::to_string(i)});
    ASSERT_TRUE(is_cached(compiler, kept));
  }
  EXPECT_FALSE(is_cached(compiler, dropped));
}

TEST(GuideCompiler, AHardGuideStallsNobody) {
  // Were the equal guides compiled apart, they would take both workers.
  GuideCompiler compiler(large_tokenizer(), {.compile_time = 1h, .workers = 2});
  const auto never = [](const CompileResult&) { ADD_FAILURE(); };
  const auto first = compiler.compile(hard_guide(), never);
  const auto second = compiler.compile(hard_guide(), never);
  EXPECT_TRUE(allows(*compiler.compile({Kind::regex, "x"}), 'x'));
}

TEST(GuideCompiler, CancellingFreesTheWorker) {
  GuideCompiler compiler(large_tokenizer(), {.compile_time = 1h, .workers = 1});
  auto ticket = compiler.compile(hard_guide(), [](const CompileResult&) { ADD_FAILURE(); });
  std::this_thread::sleep_for(200ms);  // Queued or running, it must make way.
  ticket.reset();
  EXPECT_TRUE(allows(*compiler.compile({Kind::regex, "x"}), 'x'));
}

TEST(GuideCompiler, RefusesAtTheDeadline) {
  GuideCompiler compiler(large_tokenizer(), {.compile_time = 300ms});
  EXPECT_SAYS(error_of(compiler, hard_guide()), "did not compile within 300 ms");
  EXPECT_FALSE(is_cached(compiler, hard_guide()));
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(GuideCompiler, OutlivesAWorkerThatRunsOutOfMemory) {
  GuideCompiler compiler(small_tokenizer(), {.compile_bytes = 64 << 20, .workers = 1});
  std::string grammar = "root ::=";
  for (int i = 0; i < 10'000; ++i) grammar += " \"" + std::to_string(i) + "\"{0,128}";
  EXPECT_SAYS(error_of(compiler, {Kind::grammar, grammar}), "ran out of memory or stack");
  EXPECT_EQ(error_of(compiler, {Kind::json_object}), "accepted");
}
#endif

TEST(GuideCompiler, RefusesBadGuidesByName) {
  GuideCompiler compiler(small_tokenizer());
  const std::vector<std::pair<GuidedDecoding, const char*>> cases{
      {{Kind::regex, std::string(300'000, 'a')}, "the limit is 262144"},
      {{Kind::json, std::string(100'000, '[')}, "nested more than 128 deep"},
      {{Kind::regex, std::string(100'000, '(')}, "nested more than 64 deep"},
      {{Kind::regex, "a{99999999999999999999}"}, "count above 1000000"},
      {{Kind::regex, "\xFF"}, "not valid UTF-8"},
      {{Kind::choice, "", {"\xC3"}}, "not valid UTF-8"},
      {{Kind::json, "{"}, "not JSON"},
      {{Kind::grammar, "root ::= missing"}, "guided_decoding: EBNF parser error at line 1"},
      {{Kind::grammar, "root ::= root"}, "no token of this model can begin"},
      {{Kind::structural_tag, "[]"}, "needs either `format`"},
  };
  for (const auto& [guide, reason] : cases) EXPECT_SAYS(error_of(compiler, guide), reason);
}

TEST(GuideCompiler, ServesManyThreads) {
  GuideCompiler compiler(small_tokenizer());
  std::vector<std::future<void>> callers;
  callers.reserve(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers.push_back(std::async(std::launch::async, [&compiler, caller] {
      for (int i = 0; i < 20; ++i) {
        const char letter = static_cast<char>('a' + (i + caller) % 20);
        const GuidedDecoding guide{Kind::choice, "", {{letter}}};
        std::ignore = compiler.compile(guide, [](const CompileResult&) {});
        EXPECT_TRUE(allows(*compiler.compile(guide), letter));
      }
    }));
  }
}

}  // namespace
}  // namespace tokendraw
