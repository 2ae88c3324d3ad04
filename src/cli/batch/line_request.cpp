#include "cli/batch/line_request.h"

#include <algorithm>

#include "chat/conversation_json.h"
#include "json/request_json.h"
#include "params/suggestion.h"
#include "server/openai/protocol.h"

namespace tokendraw::cli {
namespace {

namespace openai = server::openai;
using openai::Endpoint;

// The keys that can change an answer.
const std::vector<std::string_view>& setting_names() {
  static const std::vector<std::string_view> kNames = [] {
    std::vector<std::string_view> names = openai::dialect_of(Endpoint::chat).own;
    for (const Alias& alias : openai::dialect_of(Endpoint::chat).aliases)
      names.push_back(alias.name);
    for (const Parameter& parameter : parameters()) names.push_back(parameter.name);
    std::erase_if(names, [](auto name) { return name == "model" || name == "user"; });
    names.insert(names.end(), {"prompt", "system", "draft"});
    // Not ours, but meant as settings.
    names.insert(names.end(), {"temp", "stops", "max_length", "do_sample", "parameters",
                               "sampling_params", "generation_config"});
    return names;
  }();
  return kNames;
}

bool is_known_to(Endpoint endpoint, std::string_view key) {
  const Dialect& dialect = openai::dialect_of(endpoint);
  return find_parameter(key) != nullptr || std::ranges::count(dialect.own, key) > 0 ||
         std::ranges::count(dialect.aliases, key, &Alias::name) > 0 ||
         dialect.find_unsupported(key) != nullptr;
}

// A request's JSON, parted into what the server's reader gets and the rest.
struct PartedLine {
  Json body = Json::object();
  Json others = Json::object();
};

bool has_data(const PartedLine& line, Endpoint endpoint) {
  return std::ranges::any_of(keys_of(line.others), [&](const std::string& key) {
    return key != "user" && !openai::dialect_of(endpoint).ignores(key);
  });
}

PartedLine part_line(const Json& line) {
  const auto has = [&](std::string_view key) { return !member(line, key).is_null(); };
  const bool may_be_response = !has("prompt") && !has("messages") && has("input");
  const Endpoint endpoint = may_be_response ? Endpoint::responses : Endpoint::chat;
  PartedLine parted;
  for (const auto& [key, value] : members_of(line, "line")) {
    if (key == "id") continue;
    const std::string name = folded(key);
    if ((name == "prompt" || name == "messages") && !value.is_null()) {
      if (key == name || !has(name)) {
        parted.body[name] = value;
        continue;
      }
    }
    const bool is_field = key == "draft" || key == "prompt" || is_known_to(endpoint, key);
    if (is_field || openai::dialect_of(endpoint).ignores(key)) parted.body[key] = value;
    if (!is_field || key == "user")
      parted.others.get_ref<Json::object_t&>().emplace_back(key, value);
  }
  // Beside keys that the server would refuse, `model` is data too, as in a log of earlier answers.
  if (!may_be_response && has("model") && has_data(parted, endpoint)) {
    parted.others["model"] = parted.body["model"];
    parted.body.erase("model");
  }
  return parted;
}

// A data set's own keys are carried, but a slip of the pen must not lose a setting.
void refuse_misspelt(const PartedLine& line) {
  static const std::vector<std::string_view> kContent{"prompt", "messages"};
  const bool has_content = line.body.contains("prompt") || line.body.contains("messages");
  for (const auto& [key, value] : members_of(line.others, "line")) {
    const bool holds_records =
        value.is_array() && !value.empty() && line.body.empty() && line.others.size() == 1;
    if (holds_records) {
      throw InvalidRequest(key,
                           "is not a known field; if it holds the prompts, give its array alone");
    }
    if (value.is_null() || !looks_like_setting(key)) continue;
    if (has_content && !misspelt_name(key, kContent).empty()) continue;  // Such as prompt_2.
    std::vector<std::string_view> fields = setting_names();
    std::erase_if(fields,
                  [](auto name) { return name != "prompt" && !is_known_to(Endpoint::chat, name); });
    const std::string guess =
        key == "system" ? "; use --system, or a message with that role" : did_you_mean(key, fields);
    throw InvalidRequest(
        key, "is not a known field" + guess + " (with --prompt-column, other keys are only data)");
  }
}

bool is_server_body(const PartedLine& line) {
  const auto value = [&](std::string_view key) -> const Json& { return member(line.body, key); };
  if (!value("model").is_null()) return true;
  // Data sets have an `input` too, but beside other columns.
  if (!value("input").is_null()) return !has_data(line, Endpoint::responses);
  const Json& prompt = value("prompt");
  const bool has_several =
      prompt.is_array() && !prompt.empty() && (prompt[0].is_string() || prompt[0].is_array());
  return has_several || openai::needs_own_reply(line.body);
}

// A result is whole, whatever the body says of streams.
openai::Call read_whole_call(Json body, Endpoint endpoint, const ChatOptions& defaults = {}) {
  require_object(body, "body");
  body.erase("stream");
  body.erase("stream_options");
  return openai::read_call(body, endpoint, defaults);
}

openai::Call read_server_body(Json body, Endpoint endpoint, const PromptSettings& flags) {
  const ChatOptions& chat = flags.chat_options;
  for (const auto& [flag, is_given] :
       {std::pair("chat", flags.chat && endpoint == Endpoint::completions),
        std::pair("system", flags.system.has_value()), std::pair("image", !flags.images.empty()),
        std::pair("tools", !chat.tools.empty()),
        std::pair("tool_choice", chat.tool_choice.mode != ToolChoice::Mode::automatic),
        std::pair("parallel_tool_calls", !chat.parallel_tool_calls),
        std::pair("reasoning_effort", !chat.reasoning_effort.empty())}) {
    if (!is_given) continue;
    throw InvalidRequest(flag,
                         "the flag cannot change a server's request body, such as a line "
                         "that has a model; say it in the body, or add --prompt-column prompt");
  }
  return read_whole_call(std::move(body), endpoint);
}

Endpoint batch_endpoint(const Json& line) {
  allow_keys(line, "line", {"custom_id", "method", "url", "body"});
  json_as<std::string>(member(line, "custom_id"), "custom_id");
  if (folded(optional_member<std::string>(line, "method").value_or("post")) != "post") {
    refuse_value(line["method"], "method", "\"POST\"");
  }
  require_object(member(line, "body"), "body");
  const std::optional<std::string> url = optional_member<std::string>(line, "url");
  if (!url) return openai::endpoint_of(line["body"]);
  // Azure's files leave out the version.
  const std::string path = url->starts_with("/v1/") ? url->substr(3) : *url;
  if (path == "/chat/completions") return Endpoint::chat;
  if (path == "/completions") return Endpoint::completions;
  if (path == "/responses") return Endpoint::responses;
  refuse_value(*url, "url", "/v1/chat/completions, /v1/completions or /v1/responses");
}

struct PlainLine {
  openai::Call call;
  Json prompt;
  Json draft;
};

// Unlike a server's body, it may have a chat's keys beside `prompt`, and `logprobs` as a count.
PlainLine read_plain_line(Json body, const ChatOptions& defaults) {
  const auto take = [&](const char* key) {
    Json value = member(body, key);
    body.erase(key);
    return value;
  };
  Json prompt = take("prompt");
  Json draft = take("draft");
  if (prompt.is_object()) {
    throw InvalidRequest("prompt", "is an object; from pandas, save with orient=\"records\"");
  }
  // Data sets keep a chat under this name too.
  const bool is_chat = prompt.is_array() && !prompt.empty() && prompt[0].is_object();
  if (is_chat && member(body, "messages").is_null()) body["messages"] = std::exchange(prompt, {});
  if (prompt.is_null() == member(body, "messages").is_null()) {
    throw InvalidRequest("prompt",
                         "a line needs either prompt or messages; --prompt-column and "
                         "--prompt-template take other keys");
  }
  const Json count = member(body, "logprobs").is_boolean() ? Json() : take("logprobs");
  openai::Call call = read_whole_call(std::move(body), Endpoint::chat, defaults);
  if (!count.is_null()) call.params.logprobs = json_as<std::int64_t>(count, "logprobs");
  return {std::move(call), std::move(prompt), std::move(draft)};
}

Prompt read_prompt(const Json& body, const PromptSettings& flags, const Engine& engine) {
  auto [call, text, draft] = read_plain_line(body, flags.chat_options);
  Prompt prompt{
      .content = std::move(call.conversation.messages),
      .params = std::move(call.params),
      .draft = draft.is_null() ? openai::predicted_draft(call, engine) : draft_from_json(draft),
      .chat_options = std::move(call.conversation.options)};
  if (text.is_null()) return prompt;
  std::visit([&](const auto& content) { prompt.content = content; }, prompt_from_json(text));
  for (const std::string_view key : with_conversation_keys({})) {
    if (flags.wraps_in_chat() || member(body, key).is_null()) continue;
    throw InvalidRequest(std::string(key), "is for a chat; send messages, or add --chat");
  }
  return prompt;
}

}  // namespace

LineRequest read_request(const Record& record, const PromptSource& source,
                         const PromptSettings& flags, const Engine& engine) {
  if (record.fault) throw InvalidRequest(*record.fault);
  if (record.kind == Record::Kind::batch) {
    const Endpoint endpoint = batch_endpoint(record.fields);
    return read_server_body(record.fields["body"], endpoint, flags);
  }
  if (record.kind != Record::Kind::object) {
    return read_prompt(Json::object({{"prompt", source.prompt_of(record.fields)}}), flags, engine);
  }
  PartedLine line = part_line(record.fields);
  refuse_misspelt(line);
  if (!is_server_body(line)) return read_prompt(line.body, flags, engine);
  const Endpoint endpoint = openai::endpoint_of(line.body);
  return read_server_body(std::move(line.body), endpoint, flags);
}

Json carried_columns(const Record& record) {
  if (record.kind == Record::Kind::object) return part_line(record.fields).others;
  return record.kind == Record::Kind::row ? record.fields : Json::object();
}

bool looks_like_setting(const std::string& column) {
  const std::string_view setting = misspelt_name(column, setting_names());
  // Short words are near each other by chance: topic and top_k, step and stop.
  constexpr std::size_t kLongWord = 6;
  return !setting.empty() && (std::max(setting.size(), column.size()) >= kLongWord ||
                              folded(setting) == folded(column));
}

std::string schema_of(const Record& record) try {
  Json body;
  if (record.kind == Record::Kind::batch) body = member(record.fields, "body");
  if (record.kind == Record::Kind::object) body = part_line(record.fields).body;
  require_object(body, "body");
  // Of the two others, a chat's reader takes the more.
  const bool is_response = openai::endpoint_of(body) == Endpoint::responses;
  const Endpoint endpoint = is_response ? Endpoint::responses : Endpoint::chat;
  for (const char* key : {"prompt", "draft", "logprobs", "top_logprobs"}) body.erase(key);
  const auto guide = read_whole_call(std::move(body), endpoint).params.guided_decoding;
  return guide && guide->kind == GuidedDecoding::Kind::json ? guide->guide : "";
} catch (const InvalidRequest&) {
  return "";  // The record's result will say why.
}

}  // namespace tokendraw::cli
