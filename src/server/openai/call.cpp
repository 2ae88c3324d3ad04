#include "server/openai/call.h"

#include <algorithm>

#include "chat/conversation_json.h"
#include "json/fields.h"
#include "json/request_json.h"
#include "json/response_format.h"
#include "server/openai/responses/fields.h"
#include "server/openai/spellings.h"
#include "server/service/limits.h"

namespace tokendraw::server::openai {
namespace {

constexpr std::size_t kMaxModelNameBytes = 512;  // Every chunk repeats it.

constexpr std::string_view kOnlyChatTools =
    "is not supported here; /v1/chat/completions takes tools and tool_choice";

const Dialect kCompletionDialect = make_dialect({"prompt"});
const Dialect kChatDialect = make_dialect(with_conversation_keys({"logprobs", "top_logprobs"}));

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
                     .model = optional_member<std::string>(body, "model").value_or(""),
                     .stream = flag(body, "stream", false),
                     .echo = flag(body, "echo", false),
                     .beam_tree = flag(body, "return_beam_tree", false),
                     .token_ids = flag(body, "return_token_ids", false),
                     .draft_token_ids = flag(body, "return_draft_token_ids", false)};
  if (reply.model.size() > kMaxModelNameBytes) {
    throw InvalidRequest("model", "is over " + std::to_string(kMaxModelNameBytes) + " bytes");
  }
  const Json& options = member(body, "stream_options");
  if (options.is_null()) return reply;
  if (!reply.stream) throw InvalidRequest("stream_options", "needs stream to be true");
  allow_keys(options, "stream_options",
             {"include_usage", "continuous_usage_stats", "include_obfuscation"});
  UnsupportedFields{.neutral_values = "[false]"}.check("stream_options.include_obfuscation",
                                                       member(options, "include_obfuscation"));
  reply.continuous_usage = flag(options, "continuous_usage_stats", false);
  reply.include_usage = flag(options, "include_usage", reply.continuous_usage);
  if (reply.continuous_usage && !reply.include_usage) {
    throw InvalidRequest("stream_options", "continuous_usage_stats needs include_usage");
  }
  return reply;
}

void read_completion_fields(const Json& body, Call& call) {
  if (!member(body, "messages").is_null())
    throw InvalidRequest("messages", "belongs to /v1/chat/completions");
  call.params = read_params(body, "body", kCompletionDialect, call.aliases);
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

void read_chat_fields(const Json& body, const ChatOptions& defaults, Call& call) {
  if (!member(body, "prompt").is_null())
    throw InvalidRequest("prompt", "belongs to /v1/completions");
  call.params = read_params(body, "body", kChatDialect, call.aliases);
  call.conversation = conversation_from_json(body, defaults);
  call.aliases.emplace_back("prompt", "messages");
  // As in trtllm-serve, echo is for a last message in whose role the answer goes on.
  auto& [messages, options] = call.conversation;
  const bool opens_turn =
      flag(body, "add_generation_prompt", messages.empty() || messages.back().role != "assistant");
  options.continue_final_message =
      flag(body, "continue_final_message", call.reply.echo && !opens_turn);

  const std::int64_t count = read_top_logprobs(body);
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

bool needs_own_reply(const Json& body) {
  return member(body, "echo") == true || member(body, "return_beam_tree") == true ||
         member(body, "return_draft_token_ids") == true ||
         !member(body, "forced_token_ids").is_null();
}

// All these fields are documented by OpenAI or trtllm-serve.
Dialect make_dialect(std::vector<std::string_view> own) {
  own.insert(own.begin(),
             {"model", "stream", "stream_options", "echo", "response_format", "prediction",
              "return_beam_tree", "return_token_ids", "return_draft_token_ids", "forced_token_ids",
              "user", "safety_identifier"});
  return with_other_spellings(
      {.own = std::move(own),
       .ignored = {"metadata", "service_tier", "priority", "prompt_cache_key",
                   "prompt_cache_options", "prompt_cache_retention", "verbosity"},
       // top_k becomes 0 rather than unset, since it must beat the model's own value.
       .placeholders = {{"top_k", -1, 0}, {"top_p_min", 0.0, nullptr}},
       .unsupported = {
           {{"tools", "functions"}, "[[]]", kOnlyChatTools},
           {{"tool_choice", "function_call"}, R"(["none", "auto"])", kOnlyChatTools},
           {{"parallel_tool_calls"}, "[true, false]"},
           {{"suffix"}, R"([""])"},
           {{"store"}, "[false]"},
           {{"modalities"}, R"([["text"]])"},
           {{"reasoning_effort"}, R"(["none"])"},
           {{"spaces_between_special_tokens"}, "[true]"},
           {{"documents"}, "[[]]"},
           {{"chat_template"}, "[]", "a request may not bring its own; see --chat-template"},
           {{"prompt_token_ids"},
            "[]",
            "is not supported; send the ids as the prompt of a completion"},
           {{"media_io_kwargs", "mm_processor_kwargs"}, "[{}]"},
           {{"audio", "moderation", "web_search_options", "thinking", "lora_request",
             "disaggregated_params", "conversation_params", "agent_hierarchy"}},
       }});
}

std::int64_t read_top_logprobs(const Json& body) {
  const std::int64_t count = optional_member<std::int64_t>(body, "top_logprobs").value_or(0);
  if (count < 0 || count > kMaxLogprobs) {
    refuse_value(count, "top_logprobs", "from 0 to " + std::to_string(kMaxLogprobs));
  }
  return count;
}

Endpoint endpoint_of(const Json& body) {
  if (!member(body, "messages").is_null()) return Endpoint::chat;
  const bool has_only_input = member(body, "prompt").is_null() && !member(body, "input").is_null();
  return has_only_input ? Endpoint::responses : Endpoint::completions;
}

const Dialect& dialect_of(Endpoint endpoint) {
  if (endpoint == Endpoint::responses) return responses::response_dialect();
  return endpoint == Endpoint::chat ? kChatDialect : kCompletionDialect;
}

Call read_call(const Json& body, Endpoint endpoint, const ChatOptions& chat_defaults) {
  require_object(body, "body");
  Call call{read_reply_options(body, endpoint)};
  if (endpoint == Endpoint::completions) read_completion_fields(body, call);
  if (endpoint == Endpoint::chat) read_chat_fields(body, chat_defaults, call);
  if (endpoint == Endpoint::responses) responses::read_response_fields(body, call);
  add_user_to_salt(body, call.params);
  apply_max_new_tokens(body, call.params, call.aliases);
  if (auto guide = read_response_format(member(body, "response_format"))) {
    set_response_format(call.params, std::move(guide));
    call.aliases.emplace_back("guided_decoding", "response_format");
  }
  if (const Json& prediction = member(body, "prediction"); !prediction.is_null()) {
    call.prediction = read_prediction(prediction);
    call.aliases.emplace_back("draft", "prediction");
  }
  if (const Json& forced = member(body, "forced_token_ids"); !forced.is_null()) {
    call.forced_token_ids = json_as_list<TokenId>(forced, "forced_token_ids");
    // Each prompt's request gets a copy.
    if (call.forced_token_ids.size() * std::max<std::size_t>(call.prompts.size(), 1) >
        kMaxListEntries) {
      throw InvalidRequest("forced_token_ids", "is limited to " + std::to_string(kMaxListEntries) +
                                                   " ids, counted once for each prompt");
    }
  }
  return call;
}

}  // namespace tokendraw::server::openai
