#include "chat/conversation_json.h"

#include "json/fields.h"
#include "json/image_json.h"

namespace tokendraw {
namespace {

// The inside of {"type": "function", "function": {...}}.
const Json& function_of(const Json& wrapper, const std::string& path) {
  const Json& type = member(wrapper, "type");
  if (!type.is_null() && type != "function") refuse_value(type, path + ".type", "\"function\"");
  const Json& function = member(wrapper, "function");
  require_object(function, path + ".function");
  return function;
}

ContentPart part_from_json(const Json& part, const std::string& path) {
  const Json& type = member(part, "type");
  if (type == "image_url") {
    return {.image = image_from_json(member(part, "image_url"), path + ".image_url")};
  }
  if (type != "text" && type != "refusal")
    refuse_value(type, path + ".type", R"("text" or "image_url")");
  return {text_member(part, path, type.get<std::string>())};
}

ToolCall call_from_json(const Json& call, const std::string& path) {
  const Json& function = function_of(call, path);
  ToolCall result{text_or_empty(call, path, "id"),
                  text_member(function, path + ".function", "name")};
  // OpenAI's clients send the arguments as text, and transformers' users as an object.
  const Json& arguments = member(function, "arguments");
  const std::string text = arguments.is_object()
                               ? dump_json(arguments)
                               : text_or_empty(function, path + ".function", "arguments");
  if (!text.empty()) result.arguments = text;
  return result;
}

ChatMessage message_from_json(const Json& message, const std::string& path) {
  UnsupportedFields{}.check(path + ".audio", member(message, "audio"));
  UnsupportedFields{.problem = "is not supported; send tool_calls"}.check(
      path + ".function_call", member(message, "function_call"));
  ChatMessage result{
      .role = text_member(message, path, "role"),
      .name = text_or_empty(message, path, "name"),
      .tool_calls = list_of(member(message, "tool_calls"), path + ".tool_calls", call_from_json),
      .tool_call_id = text_or_empty(message, path, "tool_call_id")};
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (result.reasoning_content.empty())
      result.reasoning_content = text_or_empty(message, path, key);
  }
  const Json& content = member(message, "content");
  if (content.is_string()) {
    result.content = content.get<std::string>();
  } else if (content.is_array()) {
    result.content = list_of(content, path + ".content", part_from_json);
  } else if (content.is_null() && (result.role == "assistant" || message.contains("content"))) {
    result.content = text_or_empty(message, path, "refusal");
  } else {
    refuse_value(content, path + ".content", "a string or a list of parts");
  }
  return result;
}

Tool wrapped_tool_from_json(const Json& tool, const std::string& path) {
  const Json& function = function_of(tool, path);
  // A misspelt `parameters` would leave a tool that takes no arguments.
  if (member(function, "parameters").is_null()) {
    allow_keys(function, path + ".function",
               {"name", "description", "parameters", "strict", "return"});
  }
  return tool_from_json(function, path + ".function");
}

std::string function_name(const Json& wrapper, const std::string& path) {
  return text_member(function_of(wrapper, path), path + ".function", "name");
}

}  // namespace

std::vector<std::string_view> with_conversation_keys(std::vector<std::string_view> own) {
  own.insert(own.end(),
             {"messages", "add_generation_prompt", "continue_final_message", "chat_template_kwargs",
              "tools", "tool_choice", "parallel_tool_calls", "reasoning_effort"});
  return own;
}

Conversation conversation_from_json(const Json& body, ChatOptions defaults) {
  Conversation conversation{.options = std::move(defaults)};
  if (const Json& messages = member(body, "messages"); !messages.is_null()) {
    if (!messages.is_array() || messages.empty()) {
      refuse_value(messages, "messages", "a list of one message or more");
    }
    conversation.messages = list_of(messages, "messages", message_from_json);
  }
  ChatOptions& options = conversation.options;
  options.continue_final_message = flag(body, "continue_final_message", false);
  options.add_generation_prompt =
      flag(body, "add_generation_prompt", !options.continue_final_message);
  if (options.add_generation_prompt && options.continue_final_message) {
    throw InvalidRequest("continue_final_message", "cannot be combined with add_generation_prompt");
  }
  if (std::string variables = template_variables_from_json(body); !variables.empty()) {
    options.variables = std::move(variables);
  }
  if (const Json& tools = member(body, "tools"); !tools.is_null()) {
    options.tools = list_of(tools, "tools", wrapped_tool_from_json);
  }
  if (const Json& choice = member(body, "tool_choice"); !choice.is_null()) {
    options.tool_choice = tool_choice_from_json(choice, function_name);
  }
  options.parallel_tool_calls = flag(body, "parallel_tool_calls", options.parallel_tool_calls);
  options.reasoning_effort =
      optional_member<std::string>(body, "reasoning_effort").value_or(options.reasoning_effort);
  return conversation;
}

std::string template_variables_from_json(const Json& body) {
  const Json& variables = member(body, "chat_template_kwargs");
  if (variables.is_null()) return "";
  require_object(variables, "chat_template_kwargs");
  return dump_json(variables);
}

ToolChoice tool_choice_from_json(const Json& choice, FunctionNameReader read_name) {
  using enum ToolChoice::Mode;
  if (choice == "auto") return {automatic};
  if (choice == "none") return {none};
  if (choice == "required") return {required};
  if (!choice.is_object()) {
    refuse_value(choice, "tool_choice", R"("none", "auto", "required" or an object)");
  }
  if (member(choice, "type") != "allowed_tools") {
    return {function, {read_name(choice, "tool_choice")}};
  }
  const bool is_flat = choice.contains("mode");
  const std::string path = is_flat ? "tool_choice" : "tool_choice.allowed_tools";
  const Json& allowed = is_flat ? choice : member(choice, "allowed_tools");
  require_object(allowed, path);
  const Json& mode = member(allowed, "mode");
  if (mode != "auto" && mode != "required") {
    refuse_value(mode, path + ".mode", R"("auto" or "required")");
  }
  const auto names = list_of(member(allowed, "tools"), path + ".tools", read_name);
  if (names.empty() && mode == "required") {
    throw InvalidRequest(path + ".tools", "must name a tool, since a call is required");
  }
  return {names.empty() ? none : mode == "auto" ? automatic : required, names};
}

Tool tool_from_json(const Json& function, const std::string& path) {
  Tool tool{text_member(function, path, "name"), text_or_empty(function, path, "description")};
  if (const Json& parameters = member(function, "parameters"); !parameters.is_null()) {
    require_object(parameters, path + ".parameters");
    tool.parameters = dump_json(parameters);
  }
  const Json& strict = member(function, "strict");
  tool.strict = !strict.is_null() && json_as<bool>(strict, path + ".strict");
  return tool;
}

}  // namespace tokendraw
