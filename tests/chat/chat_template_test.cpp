#include "tokendraw/chat.h"

#include <gmock/gmock.h>

#include <thread>

#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr TokenId kChatBos = 256;
const std::vector<ChatMessage> kGreeting = {{"user", "hi"}};

const Tokenizer& tokenizer_with_bos() {
  static const test::PieceTokenizer kTokenizer(test::byte_pieces({"<s>", "</s>"}),
                                               {.eos_ids = {257}, .bos_id = kChatBos});
  return kTokenizer;
}

// As SmolLM2's does: it names a BOS, and never adds it.
class TokenizerThatAddsNothing : public test::PieceTokenizer {
 public:
  TokenizerThatAddsNothing() : PieceTokenizer(test::byte_pieces({"<s>"}), {.bos_id = kChatBos}) {}
  std::vector<TokenId> encode(std::string_view text, bool /*add_special_tokens*/) const override {
    return PieceTokenizer::encode(text, false);
  }
};

std::string outcome(std::string_view source, const std::vector<ChatMessage>& messages = kGreeting,
                    const ChatOptions& options = {}) {
  try {
    return ChatTemplate(source, tokenizer_with_bos()).render(messages, options);
  } catch (const InvalidRequest& error) {
    return error.what();
  }
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(ChatTemplate, EncodesExactlyOneBos) {
  for (const char* source : {"a", "{{ bos_token }}a", "<s>{{ bos_token }}a"}) {
    EXPECT_THAT(ChatTemplate(source, tokenizer_with_bos()).encode(kGreeting),
                ElementsAre(kChatBos, 'a'));
  }
  EXPECT_THAT(ChatTemplate("\n<s>a", tokenizer_with_bos()).encode(kGreeting),
              ElementsAre('\n', kChatBos, 'a'));
}

TEST(ChatTemplate, KeepsTheBosOfLaterTurns) {
  EXPECT_THAT(ChatTemplate("<s>a<s>b", tokenizer_with_bos()).encode(kGreeting),
              ElementsAre(kChatBos, 'a', kChatBos, 'b'));
}

TEST(ChatTemplate, InventsNoBos) {
  const TokenizerThatAddsNothing tokenizer;
  EXPECT_THAT(ChatTemplate("a", tokenizer).encode(kGreeting), ElementsAre('a'));
  EXPECT_THAT(ChatTemplate("<s>a", tokenizer).encode(kGreeting), ElementsAre(kChatBos, 'a'));
}

TEST(ChatTemplate, ReadsAFileSavedOnWindows) {
  EXPECT_EQ(outcome("\xEF\xBB\xBF{% if true %}\r\na\r\n{% endif %}\r\nb\r\n"), "a\nb");
}

TEST(ChatTemplate, LeavesTemplateSyntaxInAMessageAlone) {
  EXPECT_EQ(outcome("{{ messages[0].content }}", {{"user", "{{ 7 * 7 }}"}}), "{{ 7 * 7 }}");
}

TEST(ChatTemplate, NamesWhatItRefusesAndWhere) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "chat_template: the model has no chat template"},
      {"\xFF", "chat_template: the template is not valid UTF-8"},
      {"a\n{% include 'b' %}", "chat_template: line 2: the tag 'include' is not supported"},
      {"\n\n{{ 1 | wordwrap }}", "chat_template: line 3: the filter 'wordwrap' is not supported"},
      {"{% if true %}\n{{ 1 | round }}{% endif %}", "line 2: the filter 'round' is not supported"},
      {"{{ 'a' is lower }}", "chat_template: line 1: the test 'lower' is not supported"},
      {"{#\n#}{{ 'a'.zfill(2) }}", "line 2: the attribute 'zfill' of this string is not supported"},
      {"{{ ''.__class__ }}", "the attribute '__class__'"},
      {"{% if true %}", "line 1: expected 'endif', found the end of the template"},
      {"{{ 'a' +\n  absent }}", "line 1: 'absent' is undefined"},
      {"{{ pad_token }}", "'pad_token' is not known for this model"},
      {"{{ 2 ** 64 }}", "an integer beyond 64 bits is not supported"},
      {"{{ raise_exception('No.') }}", "messages: the chat template refuses them: No."},
      {"{% set n = namespace() %}{% for i in [1] %}{% macro m() %}{{ i }}{% endmacro %}"
       "{% set n.m = m %}{% endfor %}{{ n.m() }}",
       "calling a macro after the block that defined it has ended"},
      {"{% set n = namespace() %}{% for i in [1, 2] if i %}{% set n.l = loop %}{% break %}"
       "{% endfor %}{{ n.l.length }}",
       "using 'loop' after its loop has ended"},
  };
  for (const auto& [source, error] : cases) EXPECT_THAT(outcome(source), HasSubstr(error));
}

TEST(ChatTemplate, RefusesBadMessagesAndVariables) {
  EXPECT_THAT(outcome("a", {}), HasSubstr("messages: must hold"));
  for (const char* text :
       {"\xC3", "\x80", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "a\x80"}) {
    EXPECT_THAT(outcome("a", {{"user", text}}), HasSubstr("not valid UTF-8"));
  }
  for (const std::string& variables :
       std::vector<std::string>{"{", "[]", R"({"messages": []})", R"({"a": 99999999999999999999})",
                                repeated("[", 9999)}) {
    EXPECT_THAT(outcome("a", kGreeting, {.variables = variables}),
                testing::StartsWith("chat_template_kwargs: "));
  }
}

TEST(ChatTemplate, StopsAtItsLimits) {
  const std::string forever = "{% set n = namespace(v='ab') %}{% for i in range(100000) %}";
  const std::pair<std::string, const char*> cases[] = {
      {repeated("a", 300'000), "the template exceeds the limit"},
      {"{{" + repeated("(", 9999) + repeated(")", 9999) + "}}", "nesting exceeds"},
      {"{{" + repeated("not ", 9999) + "}}", "nesting exceeds"},
      {"{{ 1" + repeated("+1", 9999) + "}}", "nesting exceeds"},
      {"{{ 1" + repeated("|abs", 9999) + "}}", "nesting exceeds"},
      {repeated("{% if 1 %}", 9999), "nesting exceeds"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nesting exceeds"},
      {forever + "{% set n.v = [n.v] %}{% endfor %}", "nesting exceeds"},
      {forever + "{% set n.v = n.v ~ n.v %}{% endfor %}", "the text exceeds"},
      {"{% set s = 'a' * 9999 %}" + forever + "{{ s }}{% endfor %}", "the text exceeds"},
      {"{% set s = 'a' * 9999 %}" + forever + "{% set _ = namespace(v=s ~ i) %}{% endfor %}",
       "memory exceeds"},
      {"{% set s = 'a' * 999999 %}" + forever + "{{ 'b' in s }}{% endfor %}", "rendering exceeds"},
      {"{{ range(100001) }}", "a range exceeds"},
  };
  for (const auto& [source, error] : cases) {
    EXPECT_THAT(outcome(source).substr(0, 200), HasSubstr(error)) << source.substr(0, 200);
  }
}

TEST(ChatTemplate, RendersALongConversation) {
  const std::vector<ChatMessage> messages(10'000, {"user", repeated("word ", 200)});
  EXPECT_EQ(
      outcome("{% for m in messages %}{{ '<' + m.content | trim + '>' }}{% endfor %}", messages)
          .size(),
      10'000 * 1001);
}

TEST(ChatTemplate, IsSharedBetweenThreads) {
  const ChatTemplate chat(
      "{% set n = namespace(v='') %}{% for m in messages %}"
      "{% set n.v = n.v ~ m.content %}{% endfor %}{{ n.v }}",
      tokenizer_with_bos());
  std::vector<std::jthread> threads;
  for (const char* text : {"a", "b", "c"}) {
    threads.emplace_back([&chat, text] {
      const std::vector<ChatMessage> messages(20, {"user", text});
      for (int i = 0; i < 50; ++i) EXPECT_EQ(chat.render(messages), repeated(text, 20));
    });
  }
}

}  // namespace
}  // namespace tokendraw
