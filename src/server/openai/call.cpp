#include "server/openai/call.h"

#include <array>

#include "chat/conversation_json.h"
#include "json/params_json.h"
#include "json/request_json.h"
#include "server/openai/members.h"
#include "server/openai/response_format.h"
#include "server/openai/unsupported_field.h"
#include "server/service/limits.h"

namespace tokendraw::server::openai {
namespace {

constexpr std::size_t kMaxModelNameBytes = 512;  // Every chunk repeats it.

// The fields that this file reads itself; the parameters' come from their table.
constexpr auto kCommonFields = std::to_array<std::string_view>(
    {"model", "stream", "stream_options", "echo", "response_format", "prediction",
     "return_beam_tree", "user", "safety_identifier"});
constexpr auto kCompletionFields = std::to_array<std::string_view>({"prompt"});
constexpr auto kChatFields = std::to_array<std::string_view>(
    {"messages", "logprobs", "top_logprobs", "max_completion_tokens", "add_generation_prompt",
     "chat_template_kwargs"});

// Documented by OpenAI or trtllm-serve, and with no effect on the output.
constexpr auto kIdleFields = std::to_array<std::string_view>(
    {"metadata", "service_tier", "priority", "prompt_cache_key", "prompt_cache_options",
     "prompt_cache_retention", "parallel_tool_calls"});

constexpr std::string_view kNoTools =
    "tool calls are not supported; response_format can hold the answer to a schema";

// Documented there too, for what we lack.
constexpr auto kUnsupportedFields = std::to_array<UnsupportedField>({
    {"tools", "[[]]", kNoTools},
    {"tool_choice", R"(["none", "auto"])", kNoTools},
    {"functions", "[[]]", kNoTools},
    {"function_call", R"(["none", "auto"])", kNoTools},
    {"suffix", R"([""])"},
    {"store", "[false]"},
    {"modalities", R"([["text"]])"},
    {"verbosity", R"(["medium"])"},
    {"reasoning_effort", R"(["none"])"},
    {"spaces_between_special_tokens", "[true]"},
    {"documents", "[[]]"},
    {"chat_template", "[]", "a request may not bring its own; see --chat-template"},
    {"prompt_token_ids", "[]", "is not supported; send the ids as the prompt of a completion"},
    {"audio"},
    {"moderation"},
    {"web_search_options"},
    {"thinking"},
    {"thinking_token_budget"},
    {"lora_request"},
    {"disaggregated_params"},
    {"conversation_params"},
    {"media_io_kwargs", "[{}]"},
    {"mm_processor_kwargs", "[{}]"},
    {"agent_hierarchy"},
});

// Clients send these for "off", and they are outside our ranges.
bool means_off(std::string_view name, const Json& value) {
  return (name == "top_k" && value.type() == Json::value_t::number_integer && value == -1) ||
         (name == "top_p_min" && value == 0);
}

SamplingParams read_params(const Json& body, Endpoint endpoint) {
  std::vector<std::string_view> known(kCommonFields.begin(), kCommonFields.end());
  known.insert(known.end(), kIdleFields.begin(), kIdleFields.end());
  if (endpoint == Endpoint::chat) {
    known.insert(known.end(), kChatFields.begin(), kChatFields.end());
  } else {
    known.insert(known.end(), kCompletionFields.begin(), kCompletionFields.end());
  }

  SamplingParams params;
  for (const auto& [name, value] : body.get_ref<const Json::object_t&>()) {
    if (std::ranges::find(known, name) != known.end()) continue;
    const auto lacked = std::ranges::find(kUnsupportedFields, name, &UnsupportedField::name);
    if (const Parameter* parameter = find_parameter(name)) {
      if (!means_off(name, value)) {
        set_param(params, *parameter, value);
      } else if (name == "top_k") {
        params.top_k = 0;  // Not unset: it must beat the model's own value.
      }
    } else if (lacked != kUnsupportedFields.end()) {
      require_neutral(*lacked, value);
    } else if (name == "messages" || name == "prompt") {
      throw InvalidRequest(name, name == "prompt" ? "belongs to /v1/completions"
                                                  : "belongs to /v1/chat/completions");
    } else {
      for (const UnsupportedField& field : kUnsupportedFields) known.push_back(field.name);
      refuse_unknown(name, known);
    }
  }
  return params;
}

// Requests share cached prompts only if they have the same salt and the same end user.
void add_user_to_salt(const Json& body, SamplingParams& params) {
  for (const char* field : {"user", "safety_identifier"}) {
    const Json& user = member(body, field);
    if (user.is_null()) continue;
    params.cache_salt = dump_json(Json::array({params.cache_salt.value_or(""), user}));
  }
}

ReplyOptions read_reply_options(const Json& body, Endpoint endpoint) {
  ReplyOptions reply{.endpoint = endpoint,
                     .stream = flag(body, "stream", false),
                     .echo = flag(body, "echo", false),
                     .beam_tree = flag(body, "return_beam_tree", false)};
  if (const Json& model = member(body, "model"); !model.is_null()) {
    reply.model = json_as<std::string>(model, "model");
    if (reply.model.size() > kMaxModelNameBytes) {
      throw InvalidRequest("model", "is over " + std::to_string(kMaxModelNameBytes) + " bytes");
    }
  }
  const Json& options = member(body, "stream_options");
  if (options.is_null()) return reply;
  if (!reply.stream) throw InvalidRequest("stream_options", "needs stream to be true");
  allow_keys(options, "stream_options",
             {"include_usage", "continuous_usage_stats", "include_obfuscation"});
  require_neutral({"stream_options.include_obfuscation", "[false]"},
                  member(options, "include_obfuscation"));
  reply.continuous_usage = flag(options, "continuous_usage_stats", false);
  reply.include_usage = flag(options, "include_usage", reply.continuous_usage);
  if (reply.continuous_usage && !reply.include_usage) {
    throw InvalidRequest("stream_options", "continuous_usage_stats needs include_usage");
  }
  return reply;
}

void read_completion_fields(const Json& body, Call& call) {
  const Json& prompt = member(body, "prompt");
  if (prompt.is_array() && prompt.empty()) throw InvalidRequest("prompt", "is an empty list");
  if (prompt.is_array() && !prompt.front().is_number()) {
    if (prompt.size() > kMaxPrompts) {
      throw InvalidRequest("prompt",
                           "one call is limited to " + std::to_string(kMaxPrompts) + " prompts");
    }
    for (const Json& item : prompt) call.prompts.push_back(prompt_from_json(item));
  } else if (!prompt.is_null()) {
    call.prompts.push_back(prompt_from_json(prompt));
  }
  if (call.reply.beam_tree && call.prompts.size() > 1) {
    throw InvalidRequest("return_beam_tree", "needs a single prompt");
  }
}

void read_chat_fields(const Json& body, Call& call) {
  call.conversation = conversation_from_json(body);
  call.aliases.emplace_back("prompt", "messages");

  if (const Json& value = member(body, "max_completion_tokens"); !value.is_null()) {
    const auto count = json_as<std::int64_t>(value, "max_completion_tokens");
    if (count < 0) refuse_value(value, "max_completion_tokens", "at least 0");
    if (call.params.max_tokens.value_or(count) != count) {
      throw InvalidRequest("max_completion_tokens", "differs from max_tokens; send one of them");
    }
    call.params.max_tokens = count;
    call.aliases.emplace_back("max_tokens", "max_completion_tokens");
  }

  const Json& top = member(body, "top_logprobs");
  const std::int64_t count = top.is_null() ? 0 : json_as<std::int64_t>(top, "top_logprobs");
  if (count < 0 || count > kMaxLogprobs) {
    refuse_value(top, "top_logprobs", "from 0 to " + std::to_string(kMaxLogprobs));
  }
  if (flag(body, "logprobs", false)) {
    call.params.logprobs = count;
  } else if (count > 0) {
    throw InvalidRequest("top_logprobs", "needs logprobs to be true");
  }
}

std::string read_prediction(const Json& prediction) {
  allow_keys(prediction, "prediction", {"type", "content"});
  const Json& type = member(prediction, "type");
  if (type != "content") refuse_value(type, "prediction.type", "\"content\"");
  const Json& content = member(prediction, "content");
  if (!content.is_array()) return json_as<std::string>(content, "prediction.content");
  std::string text;
  for (const Json& part : content) {
    allow_keys(part, "prediction.content", {"type", "text"});
    const Json& part_type = member(part, "type");
    if (part_type != "text") refuse_value(part_type, "prediction.content.type", "\"text\"");
    text += json_as<std::string>(member(part, "text"), "prediction.content.text");
  }
  return text;
}

}  // namespace

Endpoint endpoint_of(const Json& body) {
  return body.contains("messages") ? Endpoint::chat : Endpoint::completions;
}

Call read_call(const Json& body, Endpoint endpoint) {
  require_object(body, "body");
  Call call{.reply = read_reply_options(body, endpoint), .params = read_params(body, endpoint)};
  add_user_to_salt(body, call.params);
  if (endpoint == Endpoint::chat) {
    read_chat_fields(body, call);
  } else {
    read_completion_fields(body, call);
  }
  if (const Json& format = member(body, "response_format"); !format.is_null()) {
    if (auto guide = read_response_format(format)) {
      if (call.params.guided_decoding) {
        throw InvalidRequest("response_format", "cannot be combined with guided_decoding");
      }
      call.params.guided_decoding = std::move(guide);
      call.aliases.emplace_back("guided_decoding", "response_format");
    }
  }
  if (const Json& prediction = member(body, "prediction"); !prediction.is_null()) {
    call.prediction = read_prediction(prediction);
    call.aliases.emplace_back("draft", "prediction");
  }
  return call;
}

}  // namespace tokendraw::server::openai
