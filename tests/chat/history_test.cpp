// How roles, reasoning and calls of a conversation reach templates of different habits.
#include <gmock/gmock.h>

#include "json/refusal.h"
#include "support/piece_tokenizer.h"
#include "text/detokenizer.h"
#include "tokendraw/chat.h"

namespace tokendraw {
namespace {

std::string history_text(const ChatSettings& settings, const Conversation& conversation) {
  const test::PieceTokenizer tokenizer(test::byte_pieces());
  return detokenize(tokenizer, ChatRequestBuilder(tokenizer, settings).encode(conversation), false);
}

// Renders the messages for which `condition` holds.
ChatSettings rendering_if(const std::string& condition) {
  return {"{% for m in messages %}{% if " + condition +
          " %}{{ m.role }}:{{ m.content }};{% endif %}{% endfor %}"};
}

const std::string kTurns = "m.role in ('user', 'assistant')";

TEST(Roles, ADeveloperIsTheSystemUnlessTheTemplateKnowsTheRole) {
  const Conversation conversation{{{"system", "a"}, {"developer", "b"}, {"user", "c"}}};
  const std::map<std::string, std::string> prompts{
      {"true", "system:a\n\nb;user:c;"},
      {kTurns + " or m.role == 'system'", "system:a\n\nb;user:c;"},
      {kTurns + " or m.role in ('system', 'developer')", "system:a;developer:b;user:c;"},
      {kTurns + " or loop.first and m.role in ('system', 'developer')", "system:a\n\nb;user:c;"},
  };
  for (const auto& [condition, prompt] : prompts) {
    EXPECT_EQ(history_text(rendering_if(condition), conversation), prompt) << condition;
  }
}

TEST(Roles, ARoleThatTheTemplateDropsIsRefused) {
  const auto refusal_of = [](const std::string& condition, std::vector<ChatMessage> messages) {
    return test::refusal([&] { history_text(rendering_if(condition), {messages}); });
  };
  const std::string start = "messages: the chat template would leave out a message with the role ";
  EXPECT_EQ(refusal_of(kTurns, {{"user", "a"}, {"critic", "a"}}), start + "\"critic\"");
  EXPECT_EQ(refusal_of(kTurns, {{"system", "a"}, {"user", "a"}}), start + "\"system\"");
  EXPECT_EQ(refusal_of(kTurns + " or loop.first", {{"user", "a"}, {"developer", "b"}}),
            start + "\"system\" that is not the first message");
  EXPECT_EQ(history_text(rendering_if("true"), {{{"critic", "a"}}}), "critic:a;");
  EXPECT_EQ(history_text(rendering_if("loop.last"), {{{"system", "a"}, {"user", "b"}}}), "user:b;");
}

TEST(History, ReasoningReachesTheTemplateUnderItsOwnKeyOrInTheContent) {
  const Conversation conversation{
      {{"user", "a"}, {"assistant", "b", "", "old"}, {"user", "c"}, {"assistant", "d", "", "new"}}};
  const auto with = [&](const std::string& reasoning) {
    return history_text({"{% for m in messages %}" + reasoning + "{{ m.content }};{% endfor %}"},
                        conversation);
  };
  EXPECT_EQ(with("{{ m.reasoning_content }}"), "a;oldb;c;newd;");
  EXPECT_EQ(with("{{ m.thinking }}"), "a;oldb;c;newd;");
  EXPECT_EQ(with("{# </think> #}"), "a;b;c;<think>\nnew\n</think>\n\nd;");
  EXPECT_EQ(with("{{ '</think>' if m.role != 'user' }}"), "a;</think>b;c;</think>d;");
}

TEST(History, CallIdsTakeTheShapeThatTheTemplateDemands) {
  const ChatSettings settings{
      "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{{ m.tool_call_id }}"
      "{% for call in m.tool_calls or [] %}"
      "{% if call.id | length != 9 %}{{ raise_exception('id') }}{% endif %}"
      "[CALL]{{ call.function.name }}[ID]{{ call.id }}[ARGS]{{ call.function.arguments | tojson }}"
      "{% endfor %}{% endfor %}"};
  const std::string text = history_text(
      settings, {{{"user", "a"},
                  {.role = "assistant", .tool_calls = {{"call_1", "f"}, {"abcdefghi", "g"}}},
                  {.role = "tool", .content = "=", .tool_call_id = "call_1"}}});
  const std::string id = text.substr(text.size() - 9);
  EXPECT_EQ(text, "nulla[CALL]f[ID]" + id + "[ARGS]{}[CALL]g[ID]abcdefghi[ARGS]{}=" + id);
}

TEST(Variables, ARequestsOwnBeatItsEffortWhichBeatsTheSettings) {
  const ChatSettings settings{"{{ enable_thinking }} {{ reasoning_effort }} {{ a }}",
                              R"({"enable_thinking": false, "a": 1})"};
  const auto with = [&](const ChatOptions& options) {
    return history_text(settings, {{{"user", "a"}}, options});
  };
  EXPECT_EQ(with({}), "False  1");
  EXPECT_EQ(with({.reasoning_effort = "low"}), "True low 1");
  EXPECT_EQ(with({.variables = R"({"a": 2})", .reasoning_effort = "none"}), "False none 2");
  EXPECT_EQ(with({.variables = R"({"enable_thinking": 3})", .reasoning_effort = "low"}), "3 low 1");
  EXPECT_THAT(test::refusal([] { history_text({"a", "[]"}, {}); }),
              testing::StartsWith("chat_template_kwargs: "));
}

TEST(ChatReply, AppendedDeltasAreTheNextTurnsMessage) {
  ChatReply reply{.reasoning_content = "r"};
  reply.append({.content = "c", .tool_calls = {{0, "1", "f", "{"}}});
  reply.append({.tool_calls = {{.index = 0, .arguments = "}"}, {1, "2", "g", "{}"}},
                .finish_reason = ChatFinishReason::tool_calls});
  EXPECT_EQ(reply.finish_reason, ChatFinishReason::tool_calls);
  const ChatMessage message = reply.message();
  EXPECT_EQ(message.role + message.reasoning_content + message.text(), "assistantrc");
  EXPECT_THAT(message.tool_calls, testing::ElementsAre(testing::FieldsAre("1", "f", "{}"),
                                                       testing::FieldsAre("2", "g", "{}")));
}

}  // namespace
}  // namespace tokendraw
