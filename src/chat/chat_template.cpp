#include <algorithm>
#include <array>

#include "text/jinja/from_json.h"
#include "text/jinja/template.h"
#include "text/jinja/text.h"
#include "text/utf8.h"
#include "tokendraw/chat.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::Value;

// transformers defines these where a model has them. Our tokenizers cannot tell whether it does.
constexpr std::array<std::string_view, 5> kUnknownTokens = {"unk_token", "pad_token", "sep_token",
                                                            "cls_token", "mask_token"};

Value text_value(std::string_view text) {
  if (!is_utf8(text)) throw jinja::Error("the text is not valid UTF-8");
  return Value::string(text);
}

Value arguments_value(std::string_view json) {
  try {
    Value arguments = jinja::from_json(json);
    arguments.as_dict();
    return arguments;
  } catch (const jinja::Error& error) {
    throw InvalidRequest(
        "messages",
        std::string("the arguments of a tool call must be a JSON object: ") + error.what());
  }
}

Value tool_calls_value(const std::vector<ToolCall>& calls) {
  const auto list = jinja::List::make();
  for (const ToolCall& call : calls) {
    const auto function = Dict::make();
    function->set("name", text_value(call.name));
    function->set("arguments", arguments_value(call.arguments));
    const auto fields = Dict::make();
    if (!call.id.empty()) fields->set("id", text_value(call.id));
    fields->set("type", text_value("function"));
    fields->set("function", Value::dict(function));
    list->push(Value::dict(fields));
  }
  return Value::sequence(Kind::list, list);
}

Value messages_value(const std::vector<ChatMessage>& messages) {
  const auto list = jinja::List::make();
  for (const ChatMessage& message : messages) {
    const auto fields = Dict::make();
    // Templates ask whether a key is defined, so an empty field is left out.
    const auto set_if_given = [&](const char* key, const std::string& text) {
      if (!text.empty()) fields->set(key, text_value(text));
    };
    fields->set("role", text_value(message.role));
    fields->set("content", text_value(message.text()));
    set_if_given("name", message.name);
    set_if_given("reasoning_content", message.reasoning_content);
    if (!message.tool_calls.empty())
      fields->set("tool_calls", tool_calls_value(message.tool_calls));
    set_if_given("tool_call_id", message.tool_call_id);
    list->push(Value::dict(fields));
  }
  return Value::sequence(Kind::list, list);
}

void add_variables(Dict& variables, std::string_view json) {
  try {
    const Value object = jinja::from_json(json);
    for (const auto& [name, value] : object.as_dict()) {
      if (name.as_string() == "messages" || name.as_string() == "add_generation_prompt") {
        throw jinja::Error("'" + name.as_string() + "' has a field of its own");
      }
      variables.set(name, value);
    }
  } catch (const jinja::Error& error) {
    throw InvalidRequest("chat_template_kwargs", error.what());
  }
}

}  // namespace

std::string ChatMessage::text() const {
  if (const auto* whole = std::get_if<std::string>(&content)) return *whole;
  std::string joined;
  for (const ContentPart& part : std::get<std::vector<ContentPart>>(content)) {
    joined += part.text + '\n';
  }
  if (!joined.empty()) joined.pop_back();
  return joined;
}

struct ChatTemplate::Impl {
  jinja::Block program;
  const Tokenizer& tokenizer;
  bool tokenizer_adds_bos;
};

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer) {
  source = without_bom(source);
  if (source.empty()) throw InvalidRequest("chat_template", "the model has no chat template");
  const std::vector<TokenId> added = tokenizer.encode("", true);
  const bool adds_bos = !added.empty() && added.front() == tokenizer.info().bos_id;
  try {
    impl_ = std::make_shared<const Impl>(Impl{jinja::parse(source), tokenizer, adds_bos});
  } catch (const jinja::Error& error) {
    throw InvalidRequest("chat_template", error.what());
  }
}

std::string ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                 const ChatOptions& options) const {
  if (messages.empty()) throw InvalidRequest("messages", "must hold at least one message");
  const Tokenizer& tokenizer = impl_->tokenizer;
  const TokenizerInfo& info = tokenizer.info();
  const jinja::Budget budget;
  try {
    Dict variables;
    variables.set("messages", messages_value(messages));
    variables.set("add_generation_prompt", Value::boolean(options.add_generation_prompt));
    variables.set("tools", Value::none());
    variables.set("documents", Value::none());
    if (info.bos_id) variables.set("bos_token", text_value(tokenizer.piece(*info.bos_id)));
    if (info.eos_id) variables.set("eos_token", text_value(tokenizer.piece(*info.eos_id)));
    if (!options.variables.empty()) add_variables(variables, options.variables);
    return jinja::render(impl_->program, variables, kUnknownTokens);
  } catch (const jinja::Raised& error) {
    throw InvalidRequest("messages",
                         std::string("the chat template refuses them: ") + error.what());
  } catch (const jinja::Error& error) {
    throw InvalidRequest("messages", std::string("the chat template failed: ") + error.what());
  }
}

std::vector<TokenId> ChatTemplate::encode(const std::vector<ChatMessage>& messages,
                                          const ChatOptions& options) const {
  const Tokenizer& tokenizer = impl_->tokenizer;
  const std::string text = render(messages, options);
  std::vector<TokenId> ids = tokenizer.encode(text, false);
  const std::optional<TokenId> bos = tokenizer.info().bos_id;
  if (!bos) return ids;
  const auto after_bos = std::ranges::find_if(ids, [&](TokenId id) { return id != *bos; });
  if (after_bos != ids.begin()) {
    ids.erase(ids.begin() + 1, after_bos);
  } else if (impl_->tokenizer_adds_bos &&
             // Some templates leave whitespace before their BOS.
             !jinja::strip(text, jinja::Side::left).starts_with(tokenizer.piece(*bos))) {
    ids.insert(ids.begin(), *bos);
  }
  return ids;
}

}  // namespace tokendraw
