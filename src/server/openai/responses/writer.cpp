#include "server/openai/responses/writer.h"

#include <ctime>
#include <nlohmann/json.hpp>

#include "server/openai/logprobs.h"
#include "server/openai/reply_writer.h"

namespace tokendraw::server::openai::responses {
namespace {

using ItemKind = OutputItems::Kind;

template <typename Number>
std::string number_or_null(const std::optional<Number>& value) {
  return value ? dump_json(*value) : "null";
}

// A failed response has fewer codes than an error reply.
std::string_view failure_code(const ApiError& error) {
  if (error.status() == 429) return "rate_limit_exceeded";
  return error.status() < 500 ? "invalid_prompt" : "server_error";
}

}  // namespace

ResponseWriter::ResponseWriter(const ReplyOptions& reply, ResponseOptions options,
                               const SamplingParams& params, ReplyReader reader,
                               const Tokenizer& tokenizer)
    : opening_(fmt::format(
          R"({{"id":"resp_{}","object":"response","created_at":{},"model":{},{},"temperature":{},)"
          R"("top_p":{},"max_output_tokens":{},"top_logprobs":{},"previous_response_id":null,)"
          R"("store":false,"background":false,"truncation":"disabled")",
          fresh_id(), std::time(nullptr), json_string(reply.model), options.repeated,
          number_or_null(params.temperature), dump_json(params.top_p.value_or(1)),
          number_or_null(params.max_tokens), params.logprobs.value_or(0))),
      namespaced_(std::move(options.namespaced)),
      reader_(std::move(reader)),
      tokenizer_(tokenizer) {
  if (reply.token_ids || params.detokenize == false) token_ids_.emplace();
}

std::string ResponseWriter::whole(std::vector<Output> outputs) {
  take(std::move(outputs.front()));
  std::string out;
  append_response(out);
  return out;
}

void ResponseWriter::write(RequestGroup::Chunk chunk, std::string& out) {
  events_.write_to(out);
  take(std::move(chunk.output));
}

void ResponseWriter::finish(std::string& out) {
  events_.write_to(out);
  send_response(fmt::format("response.{}", to_string(status_)));
}

// OpenAI documents the error's fields at the top of the event, and its clients raise an exception
// only for a member named `error`.
void ResponseWriter::fail(const ApiError& error, std::string& out) {
  events_.write_to(out);
  const Json details = parse_json(error_reply(error).body).at("error");
  const std::string message = dump_json(details.at("message"));
  events_.send("error", [&](std::string& event) {
    append(event, R"(,"code":"{}","message":{},"param":{},"error":{})", failure_code(error),
           message, dump_json(details.at("param")), dump_json(details));
  });
  Events unsent;  // A client may run a call as soon as it is done.
  items_.close(Status::incomplete, unsent);
  status_ = Status::failed;
  error_ = fmt::format(R"({{"code":"{}","message":{}}})", failure_code(error), message);
  send_response("response.failed");
}

void ResponseWriter::take(Output output) {
  std::vector<SequenceOutput> sequences = std::exchange(output.outputs, {});
  if (totals_) {
    totals_->append(std::move(output));
  } else {
    totals_ = std::move(output);
    send_response("response.created");
    send_response("response.in_progress");
  }
  for (SequenceOutput& sequence : sequences) add(sequence);
}

void ResponseWriter::add(SequenceOutput& sequence) {
  const ChatReply reply = reader_.read(sequence);
  logprobs_.add(sequence);
  if (token_ids_) std::ranges::copy(sequence.token_ids, std::back_inserter(*token_ids_));
  add_text(ItemKind::reasoning, reply.reasoning_content);
  for (const ToolCallDelta& call : reply.tool_calls) {
    if (call.id.empty()) items_.extend(call.arguments, events_);
  }
  if (!reply.content.empty()) {
    std::string logprobs;
    append_chat_logprobs(logprobs, logprobs_.take(reply.content), tokenizer_);
    add_text(ItemKind::message, reply.content, logprobs);
  }
  for (const ToolCallDelta& call : reply.tool_calls) {
    if (!call.id.empty()) open_call(call);
  }
  if (reply.finish_reason) end(*reply.finish_reason);
}

void ResponseWriter::add_text(ItemKind kind, std::string_view text, std::string_view logprobs) {
  if (text.empty()) return;
  if (!items_.is_open(kind)) items_.open(kind, events_);
  items_.extend(text, events_, logprobs);
}

void ResponseWriter::open_call(const ToolCallDelta& call) {
  std::string members = fmt::format(R"(,"call_id":{},"name":)", json_string(call.id));
  if (const auto found = namespaced_.find(call.name); found != namespaced_.end()) {
    const auto& [space, name] = found->second;
    append(members, R"({},"namespace":{})", json_string(name), json_string(space));
  } else {
    members += json_string(call.name);
  }
  items_.open(ItemKind::function_call, events_, std::move(members));
  items_.extend(call.arguments, events_);
}

void ResponseWriter::end(ChatFinishReason reason) {
  is_out_of_tokens_ = reason == ChatFinishReason::length;
  const bool is_cut_off = is_out_of_tokens_ || reason == ChatFinishReason::cancelled;
  status_ = is_cut_off ? Status::incomplete : Status::completed;
  // Agents ask again until they get a message, so an empty answer is one too.
  if (!is_cut_off && !items_.has_answer()) items_.open(ItemKind::message, events_);
  items_.close(status_, events_);
}

void ResponseWriter::send_response(std::string_view type) {
  events_.send(type, [&](std::string& out) {
    out += R"(,"response":)";
    append_response(out);
  });
}

void ResponseWriter::append_response(std::string& out) const {
  append(out, R"({},"status":"{}","error":{},"incomplete_details":{},"output":)", opening_,
         to_string(status_), error_,
         is_out_of_tokens_ ? R"({"reason":"max_output_tokens"})" : "null");
  items_.append_to(out);
  if (status_ == Status::completed) append(out, R"(,"completed_at":{})", std::time(nullptr));
  append_usage(out);
  if (!totals_->warnings.empty()) append(out, R"(,"warnings":{})", dump_json(totals_->warnings));
  if (token_ids_ && status_ != Status::in_progress) {
    out += R"(,"prompt_token_ids":)";
    append_integers(out, totals_->prompt_token_ids);
    out += R"(,"token_ids":)";
    append_integers(out, *token_ids_);
  }
  append(out, R"(,"strategy":"{}","seed":{}}})", to_string(totals_->strategy), totals_->seed);
}

void ResponseWriter::append_usage(std::string& out) const {
  if (status_ == Status::in_progress) return append(out, R"(,"usage":null)");
  const Usage& usage = totals_->usage;
  append(out, R"(,"usage":{{"input_tokens":{},"output_tokens":{},"total_tokens":{},)",
         usage.prompt_tokens, usage.completion_tokens,
         usage.prompt_tokens + usage.completion_tokens);
  // OpenAI bills for writes to its cache, and we do not count them.
  append(out, R"("input_tokens_details":{{"cached_tokens":{},"cache_write_tokens":0}},)",
         usage.cached_prompt_tokens);
  append(out, R"("output_tokens_details":{{"reasoning_tokens":{}}}}})", usage.reasoning_tokens);
}

}  // namespace tokendraw::server::openai::responses
