#include "chat/format/plain_tools.h"

#include <nlohmann/json.hpp>

#include "json/parse.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

// Spaced unless the format is compact.
std::string written_json(const Json& value, const AnswerFormat& format) {
  const std::string& quote = format.quote;
  if (value.is_string() && !quote.empty()) return quote + value.get<std::string>() + quote;
  if (!value.is_structured() || value.empty()) return dump_json(value);
  const std::string space = format.spacing == Spacing::compact ? "" : " ";
  std::string text;
  for (const auto& [key, part] : value.items()) {
    text += !text.empty() ? "," + space : value.is_array() ? "[" : "{";
    if (value.is_object()) text += (quote.empty() ? dump_json(key) : key) + ":" + space;
    text += written_json(part, format);
  }
  return text + (value.is_array() ? "]" : "}");
}

std::string written_arguments(const AnswerFormat& format, const std::string& json) {
  const Json arguments = Json::accept(json) ? parse_json(json, "messages") : Json();
  if (!arguments.is_object()) {
    throw InvalidRequest("messages", "the arguments of a tool call must be a JSON object");
  }
  if (!format.tags) return written_json(arguments, format);
  std::string text;
  for (const auto& [key, value] : arguments.items()) {
    text += format.tags->before_key + key;
    text += value.is_string() ? format.tags->before_string + value.get<std::string>()
                              : format.tags->before_json + written_json(value, format);
    text += format.tags->after_value;
  }
  return text;
}

std::string written_calls(const AnswerFormat& format, const std::vector<ToolCall>& calls) {
  const CallSyntax& syntax = format.calls;
  std::string text;
  const auto add_marker = [&](std::string_view marker, std::size_t index) {
    for (const char byte : marker) {
      if (byte == kIndexHole) text += std::to_string(index);
      if (byte == kIdHole) text += static_cast<char>('a' + index % 26);
      if (kHoles.find(byte) == kHoles.npos) text += byte;
    }
  };
  const std::string next =
      syntax.next.empty() ? syntax.close + "\n" + syntax.opens[0] : syntax.next;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    add_marker(i == 0 ? syntax.opens[0] : next, i);
    text += calls[i].name;
    add_marker(syntax.after_names[0], i);
    text += written_arguments(format, calls[i].arguments);
  }
  add_marker(syntax.close, calls.size() - 1);
  return text;
}

// docs/guide/tools.md shows this prompt.
std::string tools_prompt(const AnswerFormat& format, const std::vector<Tool>& tools) {
  std::string prompt = "You can call these functions:\n";
  for (const Tool& tool : tools) {
    Json line{{"name", tool.name}};
    if (!tool.description.empty()) line["description"] = tool.description;
    if (!tool.parameters.empty()) line["parameters"] = parse_json(tool.parameters, "tools");
    prompt += written_json(line, {}) + "\n";
  }
  return prompt + "\nTo call one, write this and wait for its result:\n" +
         written_calls(format, {{.name = "NAME", .arguments = R"({"PARAMETER": "VALUE"})"}}) +
         "\n\nIf you need no function, just answer.";
}

std::string joined(const std::string& first, const char* gap, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + gap + second;
}

// Many templates insist that the user and the assistant take turns, so results share a message
// with each other and with what the user says next.
std::vector<ChatMessage> with_calls_as_text(const AnswerFormat& format,
                                            std::vector<ChatMessage> messages) {
  std::vector<ChatMessage> written;
  bool follows_result = false;
  for (ChatMessage& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) {
      message = {"user", "<tool_response>\n" + message.text() + "\n</tool_response>"};
    } else if (!message.tool_calls.empty()) {
      message.content = joined(message.text(), "\n", written_calls(format, message.tool_calls));
      message.tool_calls.clear();
    }
    if (follows_result && message.role == "user") {
      std::get<std::string>(written.back().content) += "\n" + message.text();
    } else {
      written.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  return written;
}

}  // namespace

std::vector<ChatMessage> with_plain_tools(const AnswerFormat& format,
                                          std::vector<ChatMessage> messages,
                                          const std::vector<Tool>& tools) {
  if (!format.problem.empty() || messages.empty()) return messages;
  if (!format.writes_calls) messages = with_calls_as_text(format, std::move(messages));
  if (format.lists_tools || tools.empty()) return messages;
  const std::string prompt = tools_prompt(format, tools);
  ChatMessage& first = messages.front();
  if (first.role == "system" || first.role == "developer") {
    first.content = joined(first.text(), "\n\n", prompt);
  } else if (!format.takes_system && first.role == "user") {
    first.content = joined(prompt, "\n\n", first.text());
  } else {
    messages.insert(messages.begin(), {format.takes_system ? "system" : "user", prompt});
  }
  return messages;
}

}  // namespace tokendraw::chat
