#include "server/openai/responses/fields.h"

#include "chat/conversation_json.h"
#include "json/fields.h"
#include "json/response_format.h"
#include "server/openai/responses/input.h"
#include "server/openai/responses/tools.h"

namespace tokendraw::server::openai::responses {
namespace {

constexpr std::string_view kNotStored =
    "is not supported, since this server stores nothing; send the whole conversation as input";

Dialect make_response_dialect() {
  Dialect dialect =
      make_dialect({"input", "instructions", "tools", "tool_choice", "text", "reasoning", "include",
                    "top_logprobs", "parallel_tool_calls", "chat_template_kwargs"});
  // A prompt that is too long is refused whatever `truncation` says, and `max_tool_calls` counts
  // only hosted tools.
  dialect.ignored.insert(dialect.ignored.end(), {"store", "truncation", "max_tool_calls",
                                                 "client_metadata", "storage_routing"});
  dialect.aliases.push_back({"max_output_tokens", "max_tokens"});
  dialect.unsupported.insert(
      dialect.unsupported.begin(),
      {{{"previous_response_id", "conversation", "prompt"}, "[]", kNotStored},
       {{"background"}, "[false]"},
       {{"context_management"}, "[[]]"},
       {{"background_options", "access_programs", "image"}},
       {{"messages"}, "[]", "belongs to /v1/chat/completions; send input"},
       {{"reasoning_effort"}, "[]", "belongs to /v1/chat/completions; send reasoning.effort"}});
  return dialect;
}

// Fields that the other endpoints take.
void refuse_what_has_no_place(const Json& body) {
  constexpr std::string_view kNoPlace = "has no place in a response; use /v1/chat/completions";
  static const std::vector<UnsupportedFields> kFields{
      {{"n"}, "[1]", kNoPlace},
      {{"prompt_logprobs"}, "[]", kNoPlace},
      {{"return_context_logits", "return_generation_logits", "return_beam_tree",
        "return_draft_token_ids", "echo"},
       "[false]",
       kNoPlace},
      {{"response_format"}, "[]", "belongs to /v1/chat/completions; send text.format"}};
  for (const UnsupportedFields& fields : kFields) {
    for (const std::string_view name : fields.names) fields.check(name, member(body, name));
  }
}

void read_text(const Json& text, Call& call) {
  if (text.is_null()) return;
  allow_keys(text, "text", {"format", "verbosity"});
  if (auto guide = read_response_format(member(text, "format"), "text.format")) {
    set_response_format(call.params, std::move(guide), "text.format");
    call.aliases.emplace_back("guided_decoding", "text.format");
  }
}

// The reasoning itself is returned, so there is no summary to choose.
void read_reasoning(const Json& reasoning, Call& call) {
  if (reasoning.is_null()) return;
  allow_keys(reasoning, "reasoning", {"effort", "summary", "generate_summary", "context", "mode"});
  UnsupportedFields{.neutral_values = R"(["standard"])"}.check("reasoning.mode",
                                                               member(reasoning, "mode"));
  call.conversation.options.reasoning_effort = text_or_empty(reasoning, "reasoning", "effort");
  call.aliases.emplace_back("reasoning_effort", "reasoning.effort");
}

// The other things that may be included belong to items that we never make.
void read_logprobs(const Json& body, SamplingParams& params) {
  const Json& include = member(body, "include");
  const bool is_included =
      !include.is_null() && std::ranges::count(json_as_list<std::string>(include, "include"),
                                               "message.output_text.logprobs") > 0;
  const std::int64_t count = read_top_logprobs(body);
  if (count == 0 && (params.logprobs || !is_included)) return;
  if (params.logprobs.value_or(count) != count) {
    throw InvalidRequest("top_logprobs", "differs from logprobs; send one of them");
  }
  params.logprobs = count;
}

std::string repeated_members(const Json& body, const Json& tools) {
  std::string members = R"("tools":)" + dump_json(tools);
  const auto repeat = [&](const std::string& name, const char* when_unset) {
    const Json& value = member(body, name);
    members += ",\"" + name + "\":" + (value.is_null() ? when_unset : dump_json(value));
  };
  repeat("tool_choice", R"("auto")");
  repeat("parallel_tool_calls", "true");
  repeat("instructions", "null");
  repeat("text", R"({"format":{"type":"text"}})");
  repeat("reasoning", "null");
  if (!member(body, "metadata").is_null()) require_object(body["metadata"], "metadata");
  repeat("metadata", "{}");
  return members;
}

}  // namespace

const Dialect& response_dialect() {
  static const Dialect kDialect = make_response_dialect();
  return kDialect;
}

void read_response_fields(const Json& body, Call& call) {
  refuse_what_has_no_place(body);
  call.params = read_params(body, "body", response_dialect(), call.aliases);
  call.aliases.insert(call.aliases.end(), {{"prompt", "input"},
                                           {"messages", "input"},
                                           {"max_tokens", "max_output_tokens"},
                                           {"logprobs", "top_logprobs"}});
  call.conversation.messages = read_input(body);
  ChatOptions& options = call.conversation.options;
  options.variables = template_variables_from_json(body);
  options.parallel_tool_calls = flag(body, "parallel_tool_calls", true);
  const Json tools = read_tools(body, options, call.response.namespaced);
  read_text(member(body, "text"), call);
  read_reasoning(member(body, "reasoning"), call);
  read_logprobs(body, call.params);
  call.response.repeated = repeated_members(body, tools);
}

}  // namespace tokendraw::server::openai::responses
