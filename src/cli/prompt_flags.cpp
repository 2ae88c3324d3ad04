#include "cli/prompt_flags.h"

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

}  // namespace

Options chat_flags(PromptSettings& prompts, std::vector<std::string>& image_files) {
  return {
      {"system", "TEXT", "A system message", store_in(prompts.system)},
      {"image", "FILE", "A PNG or JPEG to put before the prompt, once for each",
       [&image_files](const std::string& file) { image_files.push_back(file); }},
      {"tools", "FILE|JSON", "The functions that the model may call",
       chat_field("tools", prompts.chat_options, tools_value)},
      {"tool_choice", "CHOICE", "auto, none, required, or the name of a tool",
       chat_field("tool_choice", prompts.chat_options, tool_choice_value)},
      switch_option("parallel_tool_calls", &prompts.chat_options.parallel_tool_calls,
                    "Allows several calls in one answer"),
      choice_option("reasoning_effort", &prompts.chat_options.reasoning_effort,
                    {kReasoningEfforts.begin(), kReasoningEfforts.end()},
                    "How long the model thinks in a chat", "as its template says"),
  };
}

}  // namespace tokendraw::cli
