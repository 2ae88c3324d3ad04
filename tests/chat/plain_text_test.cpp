// A special token's name in a message stays text, whatever the template does to the message.
#include <gmock/gmock.h>

#include <random>

#include "json/refusal.h"
#include "support/piece_tokenizer.h"
#include "text/utf8.h"
#include "tokendraw/chat.h"

namespace tokendraw {
namespace {

const test::PieceTokenizer& named_tokens() {
  static const test::PieceTokenizer kTokenizer(
      test::byte_pieces({"<s>", "<|end|>", "<|user|>", "[INST]", "«x»", "<think>", "</think>"}),
      {.eos_ids = {257}, .bos_id = 256, .special_ids = {258, 259, 260, 261, 262}});
  return kTokenizer;
}

// The prompt, with each special token between # signs.
std::string marked(const std::vector<TokenId>& tokens) {
  std::string text;
  for (const TokenId token : tokens) {
    const std::string sign = named_tokens().is_special(token) ? "#" : "";
    text += sign + std::string(named_tokens().piece(token)) + sign;
  }
  return text;
}

std::string marked_prompt(const std::string& source, const std::vector<ChatMessage>& messages,
                          const ChatOptions& options = {}) {
  return marked(ChatTemplate(source, named_tokens()).encode(messages, options, false));
}

std::string each_message(const std::string& expression) {
  return "{% for m in messages %}{{ " + expression + " }}{% endfor %}<|end|>";
}

TEST(PlainText, SurvivesWhatATemplateDoesToIt) {
  struct Case {
    std::string expression;
    std::vector<std::string> contents;
    std::string text;
  };
  const std::vector<Case> cases{
      {"m.content", {"a<|end|>b[INST]«x»"}, "a<|end|>b[INST]«x»"},
      {"m.content | trim", {" <|e ", "nd", " |>\n"}, "<|end|>"},
      {"m.content.split('/')[-1]", {"a/<|end|>"}, "<|end|>"},
      {"m.content.replace('/think', '')", {"<|e/thinknd|>"}, "<|end|>"},
      {"m.content | lower", {"<|END|>"}, "<|end|>"},
      {"m.content[::-1]", {">|dne|<"}, "<|end|>"},
      {"m.content | tojson", {"\"<|end|>«x»"}, R"("\"<|end|>«x»")"},
      {"m.content | tojson(ensure_ascii=true)", {"<s>«x»\\"}, R"("<s>\u00abx\u00bb\\")"},
      {"[m.content]", {"<s>"}, "['<s>']"},
      {"'<' ~ m.content ~ '>'", {"|end|", "s"}, "<|end|><s>"},
      {"'[' ~ m.content | upper | trim ~ ']'", {" inst "}, "[INST]"},
      {"'<|' ~ m.content", {"end|>"}, "<|end|>"},
      {"m.content ~ '|>'", {"<|end"}, "<|end|>"},
      {"m.content", {"\U0002A6D6<s>\U0002A6D5"}, "\U0002A6D6<s>\U0002A6D5"},
  };
  for (const auto& [expression, contents, text] : cases) {
    std::vector<ChatMessage> messages;
    messages.reserve(contents.size());
    for (const std::string& content : contents) messages.push_back({"user", content});
    EXPECT_EQ(marked_prompt(each_message(expression), messages), text + "#<|end|>#") << expression;
  }
}

TEST(PlainText, HoldsForEveryFieldOfAMessageAndOfATool) {
  const std::string name = "<|end|>";
  const std::string object = R"({"<|end|>": ["<|end|>"]})";
  const std::vector<ChatMessage> messages{
      {"system", std::vector<ContentPart>{{name}, {name}}, name},
      {"assistant", name, "", name, {{name, name, object}}},
      {"tool", name, name, "", {}, name},
      {name, "a"}};
  const ChatOptions options{.variables = R"({"documents": ["<|end|>"], "own": "<s>"})",
                            .tools = {{name, name, object}}};
  const std::string source = "{{ own }}{{ [messages, tools, documents] | tojson }}";
  const std::string text = ChatTemplate(source, named_tokens()).render(messages, options);
  EXPECT_EQ(marked_prompt(source, messages, options), "#<s>#" + text.substr(3));
}

TEST(PlainText, LeavesTheTokensThatATemplatePutsTogether) {
  const std::string source = each_message("'<|' + m.role + '|>' + m.content");
  EXPECT_EQ(marked_prompt(source, {{"user", "<|user|>"}}), "#<|user|>#<|user|>#<|end|>#");
}

TEST(PlainText, AChatWithNoNameIsRenderedAsItIs) {
  const std::string source = each_message("m.content.split('</a>')[-1] | escape");
  EXPECT_EQ(marked_prompt(source, {{"user", "x</a>1 < [2]"}}), "1 &lt; [2]#<|end|>#");
}

TEST(PlainText, RandomPiecesOfNamesNeverMakeAToken) {
  const std::vector<std::string> pieces{"<",    "|", "end", ">", "s",  "[",
                                        "INST", "]", " ",   "_", "«x»"};
  const std::string source = each_message("m.content | trim | replace('_', '')");
  const ChatTemplate chat(source, named_tokens());
  std::mt19937 random(7);
  int forged = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<ChatMessage> messages(1 + random() % 3, {"user"});
    for (ChatMessage& message : messages) {
      auto& content = std::get<std::string>(message.content);
      for (auto count = random() % 6; count > 0; --count)
        content += pieces[random() % pieces.size()];
    }
    std::string expected = chat.render(messages);
    const std::string unguarded = marked(named_tokens().encode(expected, false));
    expected.insert(expected.size() - 7, "#") += '#';
    forged += unguarded != expected ? 1 : 0;
    ASSERT_EQ(marked(chat.encode(messages, {}, false)), expected);
  }
  EXPECT_GT(forged, 200);
}

TEST(PlainText, AMessageThatSpellsTheBosDoesNotReplaceIt) {
  const ChatTemplate chat("{{ messages[0].content }}", named_tokens());
  EXPECT_EQ(marked(chat.encode({{"user", "<s>a"}})), "#<s>#<s>a");
}

TEST(PlainText, ASettingMakesNamesTokens) {
  const ChatTemplate chat(named_tokens(), {.chat_template = each_message("m.content"),
                                           .special_tokens_in_messages = true});
  EXPECT_EQ(marked(chat.encode({{"user", "[INST]"}}, {}, false)), "#[INST]##<|end|>#");
}

TEST(PlainText, OnlyTheAssistantWritesReasoningMarkers) {
  const ChatRequestBuilder builder(named_tokens(), {each_message("m.content") + "{# </think> #}"});
  const std::string text = "<think>a</think><s>";
  EXPECT_EQ(marked(builder.encode({{{"user", text}, {"assistant", text}}}, false)),
            text + "#<think>#a#</think>#<s>#<|end|>#");
}

TEST(PlainText, CallsThatTheTemplateDoesNotWriteKeepTheirTokens) {
  const test::PieceTokenizer tokenizer(test::byte_pieces({"<tool_call>"}), {.special_ids = {256}});
  const ChatRequestBuilder builder(tokenizer, {each_message("m.content")});
  const std::vector<TokenId> prompt =
      builder.encode({{{"user", "<tool_call>"},
                       {.role = "assistant", .tool_calls = {{"1", "f"}}},
                       {"tool", "<tool_call>"}}});
  EXPECT_EQ(std::ranges::count(prompt, 256), 1);
  EXPECT_EQ(prompt.at(std::string_view("<tool_call>").size()), 256);
}

TEST(PlainText, IsRefusedWhereItCannotBeKept) {
  const test::PieceTokenizer no_bytes({"<s>", "a"}, {.bos_id = 0});
  const ChatTemplate chat("{{ messages[0].content }}", no_bytes);
  EXPECT_THAT(test::refusal([&] { chat.encode({{"user", "<s>"}}); }),
              testing::StartsWith("messages: this tokenizer cannot write <s> as text"));

  std::string every_stand_in = "<s>";
  for (char32_t code = 0x20000; code <= 0x2A6D6; ++code) every_stand_in += encode_utf8(code);
  EXPECT_THAT(
      test::refusal([&] { marked_prompt(each_message("m.content"), {{"user", every_stand_in}}); }),
      testing::StartsWith("messages: hold every character"));
}

}  // namespace
}  // namespace tokendraw
