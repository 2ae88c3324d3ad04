// tests/python/chat/test_call_formats.py holds formats against jinja2 and jsonschema.
#include <gmock/gmock.h>

#include "chat/format/answer_plan.h"
#include "chat/format/detection.h"
#include "chat/format/named_formats.h"
#include "chat/format/plain_tools.h"
#include "support/piece_tokenizer.h"

namespace tokendraw::chat {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using DeltaKind = AnswerDelta::Kind;

const std::vector<Tool> kSayTool{
    {.name = "say",
     .description = "Says it",
     .parameters = R"({"properties":{"text":{"type":["string","null"]},"n":{"type":"number"}}})"}};

AnswerParser parser_of(std::string_view format) {
  return plan_answer(named_format(format), {.tools = kSayTool}).parser;
}

std::vector<std::pair<std::string, std::string>> plain_turns(const AnswerFormat& format,
                                                             std::vector<ChatMessage> messages,
                                                             const std::vector<Tool>& tools) {
  std::vector<std::pair<std::string, std::string>> turns;
  for (const ChatMessage& message : with_plain_tools(format, std::move(messages), tools)) {
    EXPECT_THAT(message.tool_calls, IsEmpty());
    turns.emplace_back(message.role, message.text());
  }
  return turns;
}

TEST(AnswerParser, GivesEachPartAsSoonAsItIsSure) {
  AnswerParser parser = parser_of("hermes");
  EXPECT_THAT(parser.push("So \n<tool"), ElementsAre(AnswerDelta{DeltaKind::content, 0, "So"}));
  EXPECT_THAT(parser.push("_call>\n{\"name\": \"say"), IsEmpty());
  EXPECT_THAT(parser.push(R"(", "arguments": {"te)"),
              ElementsAre(AnswerDelta{DeltaKind::call, 0, "say"},
                          AnswerDelta{DeltaKind::arguments, 0, "{\"te"}));
  EXPECT_THAT(parser.push(R"(xt": "}"}})"),
              ElementsAre(AnswerDelta{DeltaKind::arguments, 0, R"(xt": "}"})"}));
  EXPECT_THAT(parser.push("\n</tool_call>"), ElementsAre(AnswerDelta{DeltaKind::call_end, 0, ""}));
  EXPECT_THAT(parser.finish(), IsEmpty());
  EXPECT_TRUE(parser.ends_with_calls());
}

TEST(AnswerParser, StreamsATaggedStringOnceItCanBeNothingElse) {
  AnswerParser parser = parser_of("glm47");
  EXPECT_EQ(parser.push("<tool_call>say<arg_key>text</arg_key><arg_value>nu").back().text,
            "{\"text\": ");
  EXPECT_EQ(parser.push("t\n</").back().text, "\"nut\\n");
  EXPECT_EQ(parser.push("b>").back().text, "</b>");
  EXPECT_THAT(parser.finish(), IsEmpty());
  EXPECT_FALSE(parser.ends_with_calls());
}

TEST(AnswerParser, TextThatDepartsFromTheFormatIsContent) {
  AnswerParser parser = parser_of("hermes");
  const std::string text = "a\n<tool_call>\n{\"name\": \"shout\", \"arguments\": {}}";
  EXPECT_THAT(parser.push(text), ElementsAre(AnswerDelta{DeltaKind::content, 0, text}));
  EXPECT_THAT(parser.finish(), IsEmpty());
  EXPECT_FALSE(parser.ends_with_calls());
}

// A parser that reread what it holds back would take hours.
TEST(AnswerParser, HoldsBackLongRunsInLinearTime) {
  constexpr std::size_t kSize = 1 << 20;
  AnswerParser parser = parser_of("glm47");
  EXPECT_EQ(parser.push("a" + std::string(kSize, ' ') + "b").back().text.size(), kSize + 2);
  parser.push("<tool_call>say<arg_key>n</arg_key><arg_value>");
  EXPECT_EQ(parser.push(std::string(kSize, '7') + "</arg_value>").back().text.size(), kSize);
}

TEST(AnswerPlan, FollowsEachOfManyReferencesToItsType) {
  std::string definitions = R"("a/b":{"anyOf":[{"type":"string"}]})";
  std::string properties =
      R"("deep":{"$ref":"#/$defs/a~1b/anyOf/0"},"lost":{"$ref":"#/$defs/b/c"},)"
      R"("anchored":{"$ref":"#a"})";
  for (int i = 0; i < 20'000; ++i) {
    const std::string key = std::to_string(i);
    definitions.append(",\"").append(key).append(R"(":{"type":"string"})");
    properties.append(",\"").append(key).append(R"(":{"$ref":"#/$defs/)").append(key).append("\"}");
  }
  const Tool tool{
      .name = "f",
      .parameters = R"({"$defs":{)" + definitions + R"(},"properties":{)" + properties + "}}"};
  AnswerParser parser = plan_answer(named_format("glm47"), {.tools = {tool}}).parser;
  std::string call = "<tool_call>f";
  for (const char* key : {"19999", "deep", "lost", "anchored"}) {
    call.append("<arg_key>").append(key).append("</arg_key><arg_value>7</arg_value>");
  }
  EXPECT_EQ(parser.push(call).back().text,
            R"({"19999": "7", "deep": "7", "lost": 7, "anchored": 7)");
}

TEST(AnswerPlan, ARequestWithoutToolsKeepsItsGuideAndItsText) {
  const GuidedDecoding guide{.kind = GuidedDecoding::Kind::regex, .guide = "a+"};
  AnswerPlan plan = plan_answer(named_format("hermes"), {.content = guide});
  EXPECT_EQ(plan.guide, guide);
  EXPECT_THAT(plan.parser.push(" <tool_call "),
              ElementsAre(AnswerDelta{DeltaKind::content, 0, " <tool_call "}));
}

TEST(Detection, LlamasPythonTagMayBeginABareCall) {
  const test::PieceTokenizer tokenizer(test::byte_pieces({"<|python_tag|>"}));
  const std::string source = "{{ messages[-1].content }}";
  const AnswerFormat format = detect_format({source, tokenizer}, source, tokenizer, "llama3_json");
  EXPECT_THAT(format.calls.opens, ElementsAre("{\"name\": \"", "<|python_tag|>{\"name\": \""));
}

TEST(PlainTools, AreDescribedWhereTheTemplateWillShowThem) {
  const std::string prompt = R"(You can call these functions:
{"name": "say", "description": "Says it", "parameters": {"properties": {"text": {"type": ["string", "null"]}, "n": {"type": "number"}}}}

To call one, write this and wait for its result:
<tool_call>
{"name": "NAME", "arguments": {"PARAMETER": "VALUE"}}
</tool_call>

If you need no function, just answer.)";
  AnswerFormat format = named_format("plain");
  EXPECT_THAT(plain_turns(format, {{"user", "Hi"}}, kSayTool),
              ElementsAre(Pair("system", prompt), Pair("user", "Hi")));
  EXPECT_THAT(plain_turns(format, {{"system", "Be brief."}, {"user", "Hi"}}, kSayTool),
              ElementsAre(Pair("system", "Be brief.\n\n" + prompt), Pair("user", "Hi")));
  format.takes_system = false;
  EXPECT_THAT(plain_turns(format, {{"user", "Hi"}}, kSayTool),
              ElementsAre(Pair("user", prompt + "\n\nHi")));
}

TEST(PlainTools, CallsAndResultsBecomeTurnsOfText) {
  AnswerFormat format = named_format("glm47");
  format.writes_calls = false;
  const ChatMessage calls{.role = "assistant",
                          .content = "So",
                          .tool_calls = {{"a", "say", R"({"text":"x","n":[1,2]})"}, {"b", "say"}}};
  EXPECT_THAT(
      plain_turns(format, {calls, {"tool", "1"}, {"tool", "2"}, {"user", "And?"}}, kSayTool),
      ElementsAre(Pair("assistant",
                       "So\n<tool_call>say<arg_key>text</arg_key><arg_value>x</arg_value><arg_key>n"
                       "</arg_key><arg_value>[1, 2]</arg_value></tool_call><tool_call>say"
                       "</tool_call>"),
                  Pair("user",
                       "<tool_response>\n1\n</tool_response>\n<tool_response>\n2\n</tool_response>"
                       "\nAnd?")));
}

}  // namespace
}  // namespace tokendraw::chat
