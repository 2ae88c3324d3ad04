#include "cli/prompt_flags.h"

#include <functional>
#include <nlohmann/json.hpp>

#include "chat/conversation_json.h"
#include "cli/input.h"
#include "json/parse.h"

namespace tokendraw::cli {
namespace {

// Reads a flag as the field of the same name in a chat's body.
auto chat_field(const char* name, ChatOptions& options, Json (*to_value)(const std::string& text)) {
  return [name, &options, to_value](const std::string& text) {
    options = conversation_from_json({{name, to_value(text)}}, options).options;
  };
}

Json tools_value(const std::string& text) {
  return parse_json(text_or_file("tools", text, "["), "tools");
}

Json tool_choice_value(const std::string& text) {
  if (text == "auto" || text == "none" || text == "required") return text;
  if (text.starts_with('{')) return parse_json(text, "tool_choice");
  return {{"function", {{"name", text}}}};
}

// Each flag's value as a text that differs whenever the value does, and is empty while it is unset.
std::string system_text(const PromptSettings& prompts) {
  return prompts.system ? dump_json(*prompts.system) : "";
}

std::string images_text(const PromptSettings& prompts) {
  std::string digests;
  for (const Image& image : prompts.images) digests += image.digest();
  return digests;
}

std::string tools_text(const PromptSettings& prompts) {
  std::string text;
  for (const Tool& tool : prompts.chat_options.tools) {
    text += dump_json(Json::array({tool.name, tool.description, tool.parameters, tool.strict}));
  }
  return text;
}

std::string tool_choice_text(const PromptSettings& prompts) {
  const ToolChoice& choice = prompts.chat_options.tool_choice;
  if (choice.mode == ToolChoice::Mode::automatic && choice.names.empty()) return "";
  return dump_json(Json::array({static_cast<int>(choice.mode), choice.names}));
}

}  // namespace

Options chat_flags(PromptSettings& prompts, std::vector<std::string>& image_files) {
  const auto getter = [&prompts](auto text_of) {
    return std::bind_front(text_of, std::cref(prompts));
  };
  return {
      {"system", "TEXT", "A system message", store_in(prompts.system), getter(system_text)},
      {"image", "FILE", "A PNG or JPEG to put before the prompt, once for each",
       [&image_files](const std::string& file) { image_files.push_back(file); },
       getter(images_text)},
      {"tools", "FILE|JSON", "The functions that the model may call",
       chat_field("tools", prompts.chat_options, tools_value), getter(tools_text)},
      {"tool_choice", "CHOICE", "auto, none, required, or the name of a tool",
       chat_field("tool_choice", prompts.chat_options, tool_choice_value),
       getter(tool_choice_text)},
      switch_option("parallel_tool_calls", &prompts.chat_options.parallel_tool_calls,
                    "Allows several calls in one answer"),
      choice_option("reasoning_effort", &prompts.chat_options.reasoning_effort,
                    {kReasoningEfforts.begin(), kReasoningEfforts.end()},
                    "How long the model thinks in a chat", "as its template says"),
  };
}

}  // namespace tokendraw::cli
