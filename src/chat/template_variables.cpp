#include "chat/template_variables.h"

#include <algorithm>
#include <array>

#include "chat/image_marks.h"
#include "text/jinja/error.h"
#include "text/jinja/from_json.h"
#include "text/utf8.h"
#include "tokendraw/error.h"

namespace tokendraw::chat {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::Value;

// Beside the messages, these hold text that the caller may have from anybody.
constexpr std::array<std::string_view, 3> kTextVariables = {"tools", "available_tools",
                                                            "documents"};

Value text_value(std::string_view text) {
  if (!is_utf8(text)) throw jinja::Error("the text is not valid UTF-8");
  return Value::string(text);
}

Value object_value(std::string_view json, const char* field, const std::string& subject) {
  try {
    Value object = jinja::from_json(json);
    object.as_dict();
    return object;
  } catch (const jinja::Error& error) {
    throw InvalidRequest(field, subject + " must be a JSON object: " + error.what());
  }
}

Value part_value(std::string_view type) {
  const auto part = Dict::make();
  part->set("type", text_value(type));
  return Value::dict(part);
}

// {id, type, function}, as OpenAI wraps both a tool and a call.
Value wrapped_function(const std::shared_ptr<Dict>& function, std::string_view id = {}) {
  const auto fields = Dict::make();
  if (!id.empty()) fields->set("id", text_value(id));
  fields->set("type", text_value("function"));
  fields->set("function", Value::dict(function));
  return Value::dict(fields);
}

Value tool_calls_value(const std::vector<ToolCall>& calls) {
  const auto list = jinja::List::make();
  for (const ToolCall& call : calls) {
    const auto function = Dict::make();
    function->set("name", text_value(call.name));
    function->set("arguments",
                  object_value(call.arguments, "messages", "the arguments of a tool call"));
    list->push(wrapped_function(function, call.id));
  }
  return Value::sequence(Kind::list, list);
}

// A template that takes a tool apart fails on a missing key. One that prints it whole gets only
// what was given.
Value tools_value(const std::vector<Tool>& tools, const TemplateKeys& keys) {
  constexpr std::string_view kNoParameters = R"({"type": "object", "properties": {}})";
  const auto list = jinja::List::make();
  for (const Tool& tool : tools) {
    const auto function = Dict::make();
    function->set("name", text_value(tool.name));
    if (!tool.description.empty() || keys.description) {
      function->set("description", text_value(tool.description));
    }
    if (!tool.parameters.empty() || keys.parameters) {
      function->set("parameters",
                    object_value(tool.parameters.empty() ? kNoParameters : tool.parameters, "tools",
                                 "the parameters of a tool"));
    }
    list->push(wrapped_function(function));
  }
  return Value::sequence(Kind::list, list);
}

Value content_value(const std::string& content, const TemplateKeys& keys) {
  using enum TemplateKeys::Parts;
  if (keys.parts == never ||
      (keys.parts == with_images && content.find(image_mark()) == content.npos)) {
    return text_value(content);
  }
  const auto list = jinja::List::make();
  const std::vector<std::string_view> texts = split_at(content, image_mark());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (i > 0) list->push(part_value("image"));
    if (!texts[i].empty() || texts.size() == 1) list->push(text_part(texts[i]));
  }
  return Value::sequence(Kind::list, list);
}

Value messages_value(const std::vector<ChatMessage>& messages, const TemplateKeys& keys) {
  const auto list = jinja::List::make();
  for (const ChatMessage& message : messages) {
    const auto fields = Dict::make();
    // Templates ask whether a key is defined, so an empty field is left out.
    const auto set_if_given = [&](const char* key, const std::string& text) {
      if (!text.empty()) fields->set(key, text_value(text));
    };
    const std::string content = message.text();
    fields->set("role", text_value(message.role));
    fields->set("content", content_value(content, keys));
    set_if_given("name", message.name);
    set_if_given("reasoning_content", message.reasoning_content);
    // gpt-oss's template takes the content beside a call for the reasoning, and refuses to get
    // both.
    if (keys.thinking && (content.empty() || message.tool_calls.empty())) {
      set_if_given("thinking", message.reasoning_content);
    }
    if (!message.tool_calls.empty())
      fields->set("tool_calls", tool_calls_value(message.tool_calls));
    set_if_given("tool_call_id", message.tool_call_id);
    list->push(Value::dict(fields));
  }
  return Value::sequence(Kind::list, list);
}

void add_variables(Dict& variables, std::string_view json) {
  if (json.empty()) return;
  try {
    const Value object = jinja::from_json(json);
    for (const auto& [name, value] : object.as_dict()) {
      if (name.as_string() == "messages" || name.as_string() == "add_generation_prompt") {
        throw jinja::Error("'" + name.as_string() + "' has a field of its own");
      }
      variables.set(name, value);
    }
  } catch (const jinja::Error& error) {
    throw InvalidRequest("chat_template_kwargs",
                         std::string("must be a JSON object of variables: ") + error.what());
  }
}

bool needs_mask(const Value& value, const MaskRules& rules) {
  if (value.is(Kind::string)) return rules.masks(value.as_string());
  if (value.is(Kind::list)) {
    return std::ranges::any_of(value.as_list(),
                               [&](const Value& item) { return needs_mask(item, rules); });
  }
  return value.is(Kind::dict) && std::ranges::any_of(value.as_dict(), [&](const auto& entry) {
           return needs_mask(entry.first, rules) || needs_mask(entry.second, rules);
         });
}

Value masked_value(const Value& value, TextMask& mask) {
  if (value.is(Kind::string)) return Value::string(mask.mask(value.as_string()));
  if (value.is(Kind::list)) {
    const auto list = jinja::List::make();
    for (const Value& item : value.as_list()) list->push(masked_value(item, mask));
    return Value::sequence(Kind::list, list);
  }
  if (!value.is(Kind::dict)) return value;
  const auto dict = Dict::make();
  for (const auto& [key, item] : value.as_dict()) {
    dict->set(masked_value(key, mask), masked_value(item, mask));
  }
  return Value::dict(dict);
}

// Some templates make a role's token by putting brackets around it, so only a role's own are
// masked.
Value masked_message(const Dict& message, TextMask& mask,
                     std::span<const std::string> assistant_markers) {
  const std::string& role = message.find("role")->as_string();
  const auto fields = Dict::make();
  for (const auto& [key, value] : message) {
    if (key.as_string() == "role") {
      fields->set(key, Value::string(mask.mask_edges(role)));
    } else if (key.as_string() == "content" && role == "assistant" && value.is(Kind::string)) {
      fields->set(key, Value::string(mask.mask(value.as_string(), assistant_markers)));
    } else if (key.as_string() == "content" && value.is(Kind::list)) {
      // A part's own words, such as "image", may be the inside of a name.
      const auto parts = jinja::List::make();
      for (const Value& part : value.as_list()) {
        const Value* text = part.as_dict().find("text");
        parts->push(text ? text_part(mask.mask(text->as_string())) : part);
      }
      fields->set(key, Value::sequence(Kind::list, parts));
    } else {
      fields->set(key, masked_value(value, mask));
    }
  }
  return Value::dict(fields);
}

}  // namespace

Value text_part(std::string_view text) {
  const Value part = part_value("text");
  part.as_dict().set("text", text_value(text));
  return part;
}

TemplateKeys::TemplateKeys(std::string_view source) {
  const auto has = [&](std::string_view word) { return source.find(word) != source.npos; };
  reasoning_content = has("reasoning_content");
  // Others have a key of that name in a part of the content.
  thinking = !reasoning_content && (has(".thinking") || has("message['thinking']"));
  description = has("description");
  parameters = has("parameters");
}

void set_variables(Dict& variables, const std::vector<ChatMessage>& messages,
                   const ChatOptions& options, std::string_view defaults, const TemplateKeys& keys,
                   const Tokenizer& tokenizer) {
  const TokenizerInfo& info = tokenizer.info();
  variables.set("messages", messages_value(messages, keys));
  variables.set("add_generation_prompt",
                Value::boolean(options.add_generation_prompt && !options.continue_final_message));
  variables.set("tools", Value::none());
  variables.set("documents", Value::none());
  if (info.bos_id) variables.set("bos_token", text_value(tokenizer.piece(*info.bos_id)));
  if (info.eos_id) variables.set("eos_token", text_value(tokenizer.piece(*info.eos_id)));
  add_variables(variables, defaults);
  if (!options.reasoning_effort.empty()) {
    variables.set("reasoning_effort", text_value(options.reasoning_effort));
    variables.set("enable_thinking", Value::boolean(options.reasoning_effort != "none"));
  }
  add_variables(variables, options.variables);
  if (options.tools.empty()) return;
  if (variables.find("tools")->truthy()) {
    throw InvalidRequest("chat_template_kwargs", "cannot hold 'tools' if the request has tools");
  }
  variables.set("tools", tools_value(options.tools, keys));
}

void check_variables(std::string_view json) {
  const jinja::Budget budget;
  Dict variables;
  add_variables(variables, json);
}

bool has_text_to_mask(const Dict& variables, const MaskRules& rules) {
  for (const Value& message : variables.find("messages")->as_list()) {
    for (const auto& [key, value] : message.as_dict()) {
      if (key.as_string() == "role" ? rules.find_edge(value.as_string()) != std::string::npos
                                    : needs_mask(value, rules)) {
        return true;
      }
    }
  }
  return std::ranges::any_of(kTextVariables, [&](std::string_view name) {
    const Value* value = variables.find(name);
    return value != nullptr && needs_mask(*value, rules);
  });
}

void mask_texts(Dict& variables, TextMask& mask, std::span<const std::string> assistant_markers) {
  const auto messages = jinja::List::make();
  for (const Value& message : variables.find("messages")->as_list()) {
    messages->push(masked_message(message.as_dict(), mask, assistant_markers));
  }
  variables.set("messages", Value::sequence(Kind::list, messages));
  for (const std::string_view name : kTextVariables) {
    if (const Value* value = variables.find(name)) variables.set(name, masked_value(*value, mask));
  }
}

}  // namespace tokendraw::chat
