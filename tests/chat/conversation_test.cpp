#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "chat/conversation_json.h"
#include "json/refusal.h"
#include "support/piece_tokenizer.h"

namespace tokendraw {
namespace {

using test::refusal;
using testing::ElementsAre;
using testing::StartsWith;

Conversation conversation_of(const std::string& messages) {
  return conversation_from_json(parse_json(R"({"messages":)" + messages + "}"));
}

std::vector<TokenId> prompt_of(const ChatRequest& chat) {
  return std::get<std::vector<TokenId>>(chat.request.prompt);
}

constexpr TokenId kBos = 0;

test::PieceTokenizer tokenizer_with_template(std::string source) {
  return test::PieceTokenizer({"<s>", "a", "b"},
                              {.bos_id = kBos, .chat_template = std::move(source)});
}

TEST(ConversationJson, ReadsMessagesAndOptions) {
  const auto [messages, options] = conversation_from_json(parse_json(R"({"messages": [
      {"role":"user","name":"a","content":[{"type":"text","text":"x"},{"type":"text","text":"y"}]},
      {"role":"assistant","content":"z","refusal":null,"annotations":[]}],
      "add_generation_prompt": false, "chat_template_kwargs": {"k": 1}, "stream": true})"));
  ASSERT_EQ(messages.size(), 2);
  EXPECT_EQ(messages[0].role + messages[0].name + messages[0].text(), "userax\ny");
  EXPECT_EQ(messages[1].role + messages[1].name + messages[1].text(), "assistantz");
  EXPECT_FALSE(options.add_generation_prompt);
  EXPECT_EQ(options.variables, R"({"k":1})");
}

TEST(ConversationJson, RefusesMessagesByPath) {
  const std::map<std::string, std::string> refusals{
      {"[]", "messages: must be a list of one message or more"},
      {R"(["hi"])", "messages[0]: must be an object"},
      {R"([{"content":"x"}])", "messages[0].role: must be a string"},
      {R"([{"role":"user"}])", "messages[0].content: must be a string or a list"},
      {R"([{"role":"user","content":[{"type":"video_url"}]}])", "messages[0].content[0].type: "},
      {R"([{"role":"user","content":"","tool_calls":[1]}])", "messages[0].tool_calls[0]: must be"},
      {R"([{"role":"assistant","audio":{"id":"a"}}])", "messages[0].audio: is not supported"},
  };
  for (const auto& [text, message] : refusals) {
    EXPECT_THAT(refusal([&] { conversation_of(text); }), StartsWith(message));
  }
}

TEST(ChatRequestBuilder, AddsABosUnlessTheParametersForbidIt) {
  const auto tokenizer = tokenizer_with_template("{{ messages[0].content }}");
  const ChatRequestBuilder chat(tokenizer);
  const Conversation conversation{.messages = {{"user", "a"}}};
  EXPECT_THAT(prompt_of(chat.build(conversation)), ElementsAre(kBos, 1));
  const ChatRequest bare = chat.build(conversation, {.add_special_tokens = false});
  EXPECT_THAT(prompt_of(bare), ElementsAre(1));
  EXPECT_EQ(bare.request.params.add_special_tokens, false);
}

TEST(ChatRequestBuilder, OutlivesAModelsBadTemplateButNotAGivenOne) {
  const auto tokenizer = tokenizer_with_template("{% include 'x' %}");
  const Conversation conversation{.messages = {{"user", "a"}}};
  const ChatRequestBuilder own(tokenizer);
  EXPECT_THAT(refusal([&] { own.build(conversation); }),
              StartsWith("messages: this model's chat template cannot be used (chat_template: "));
  EXPECT_THAT(prompt_of(ChatRequestBuilder(tokenizer, {"b"}).build(conversation)),
              ElementsAre(kBos, 2));
  EXPECT_THAT(refusal([&] { ChatRequestBuilder(tokenizer, {"{% if"}); }),
              StartsWith("chat_template: "));
}

TEST(ChatRequestBuilder, RefusesAToolCallWhoseArgumentsAreNoObject) {
  const auto tokenizer = tokenizer_with_template("a");
  for (const char* arguments : {"[1]", "{", ""}) {
    const Conversation conversation{
        .messages = {{.role = "assistant", .tool_calls = {{"1", "f", arguments}}}}};
    EXPECT_THAT(refusal([&] { ChatRequestBuilder(tokenizer).build(conversation); }),
                StartsWith("messages: the arguments of a tool call must be a JSON object"));
  }
}

}  // namespace
}  // namespace tokendraw
