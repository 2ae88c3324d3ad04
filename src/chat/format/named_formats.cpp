#include "chat/format/named_formats.h"

#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

// Each call stands between the same two texts.
CallSyntax enclosed(const std::string& open, const std::string& after_name,
                    const std::string& close, const std::string& between) {
  return {{open}, {after_name}, close + between + open, close};
}

AnswerFormat hermes_format() {
  return {.calls = enclosed("<tool_call>\n{\"name\": \"", R"(", "arguments": )", "}\n</tool_call>",
                            "\n"),
          .spacing = Spacing::spaced,
          .trigger = "<tool_call>"};
}

AnswerFormat plain_format() {
  AnswerFormat format = hermes_format();
  format.lists_tools = format.writes_calls = false;
  return format;
}

AnswerFormat glm_format(const std::string& gap) {
  const std::string before_value = "</arg_key>" + gap + "<arg_value>";
  return {.calls = enclosed("<tool_call>", gap, "</tool_call>", gap),
          .tags = ArgumentTags{"<arg_key>", before_value, before_value, "</arg_value>" + gap},
          .spacing = Spacing::spaced,
          .trigger = "<tool_call>"};
}

// gpt-oss's template puts the recipient before the channel, and the model usually puts it after.
AnswerFormat harmony_format() {
  return {.reasoning = {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", true},
          .content_open = "<|channel|>final<|message|>",
          .wraps_without_tools = true,
          .calls = {.opens = {"to=functions.", "<|channel|>commentary to=functions."},
                    .after_names = {"<|channel|>commentary json<|message|>",
                                    "<|channel|>commentary <|constrain|>json<|message|>",
                                    " <|constrain|>json<|message|>", " json<|message|>"}},
          .leading_space = true};
}

const std::vector<std::pair<std::string_view, AnswerFormat>>& formats_by_name() {
  static const std::vector<std::pair<std::string_view, AnswerFormat>> formats{
      {"plain", plain_format()},
      {"hermes", hermes_format()},
      {"llama3_json",
       {.calls = {{R"({"name": ")"}, {R"(", "parameters": )"}, "", "}"},
        .spacing = Spacing::spaced}},
      {"mistral",
       {.calls = enclosed("[TOOL_CALLS]", "[ARGS]", "", ""),
        .spacing = Spacing::spaced,
        .trigger = "[TOOL_CALLS]"}},
      {"qwen3_coder",
       {.calls = enclosed("<tool_call>\n<function=", ">\n", "</function>\n</tool_call>", "\n"),
        .tags = ArgumentTags{"<parameter=", ">\n", ">\n", "\n</parameter>\n", true},
        .spacing = Spacing::spaced,
        .trigger = "<tool_call>"}},
      {"glm45", glm_format("\n")},
      {"glm47", glm_format("")},
      {"gemma4",
       {.calls = enclosed("<|tool_call>call:", "", "<tool_call|>", ""),
        .quote = "<|\"|>",
        .spacing = Spacing::compact,
        .sorts_keys = true,
        .trigger = "<|tool_call>"}},
      {"harmony", harmony_format()},
  };
  return formats;
}

}  // namespace

std::vector<std::string_view> call_format_names() {
  std::vector<std::string_view> names{"auto"};
  for (const auto& entry : formats_by_name()) names.push_back(entry.first);
  return names;
}

AnswerFormat named_format(std::string_view name) {
  std::string known = "auto";
  for (const auto& [own_name, format] : formats_by_name()) {
    if (own_name == name) return format;
    known.append(", ").append(own_name);
  }
  throw InvalidRequest("tool_call_format", "must be one of " + known);
}

}  // namespace tokendraw::chat
