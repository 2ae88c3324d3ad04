#include "server/openai/reply_writer.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <random>
#include <utility>

#include "chat/reply_json.h"
#include "server/service/json_text.h"
#include "text/detokenizer.h"

namespace tokendraw::server::openai {
namespace {

constexpr std::string_view kDone = "[DONE]";

std::pair<const char*, const char*> error_type_and_code(const ApiError& error) {
  if (error.exceeds_context()) return {"invalid_request_error", R"("context_length_exceeded")"};
  const int status = error.status();
  switch (status) {
    case 401:
      return {"authentication_error", R"("invalid_api_key")"};
    case 403:
      return {"permission_error", "null"};
    case 429:
      return {"rate_limit_error", R"("rate_limit_exceeded")"};
    default:
      return {status < 500 ? "invalid_request_error" : "server_error", "null"};
  }
}

void append_ending(std::string& out, const SequenceOutput& sequence, std::string_view reason) {
  if (reason.empty()) {
    out += R"(,"finish_reason":null)";
    return;
  }
  const auto* text = std::get_if<std::string>(&sequence.stop_reason);
  const auto* token = std::get_if<TokenId>(&sequence.stop_reason);
  const std::string stop = text ? json_string(*text) : token ? std::to_string(*token) : "null";
  append(out, R"(,"finish_reason":"{}","stop_reason":{})", reason, stop);
  for (const auto& [name, value] : {std::pair("cumulative_logprob", sequence.cumulative_logprob),
                                    std::pair("beam_score", sequence.beam_score)}) {
    if (value) append(out, R"(,"{}":{})", name, std::isfinite(*value) ? *value : -9999);
  }
}

}  // namespace

std::string fresh_id() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seeds{device(), device(), device(), device()};
    return std::mt19937_64(seeds);
  }();
  return fmt::format("{:016x}{:016x}", random(), random());
}

HttpReply error_reply(const ApiError& error) {
  const auto [type, code] = error_type_and_code(error);
  const std::string param = error.field().empty() ? "null" : json_string(error.field());
  return {fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                      json_string(error.what()), type, param, code),
          error.status()};
}

ReplyWriter::ReplyWriter(ReplyOptions options, const SamplingParams& params,
                         std::vector<std::optional<std::string>> echoes, ReplyReader reader,
                         const Engine& engine)
    : options_(std::move(options)),
      reader_(std::move(reader)),
      tokenizer_(engine.tokenizer()),
      vocab_size_(engine.limits().vocab_size),
      n_(static_cast<std::size_t>(params.n.value_or(1))),
      has_logprobs_(params.logprob_count().has_value()),
      skip_special_tokens_(params.skip_special_tokens.value_or(true)) {
  const char* chat_object = options_.stream ? "chat.completion.chunk" : "chat.completion";
  opening_ = fmt::format(R"({{"id":"{}-{}","object":"{}","created":{},"model":{})",
                         is_chat() ? "chatcmpl" : "cmpl", fresh_id(),
                         is_chat() ? chat_object : "text_completion", std::time(nullptr),
                         json_string(options_.model));
  for (auto& echo : echoes) prompts_.push_back({std::move(echo)});
}

std::string ReplyWriter::whole(std::vector<Output> outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) take_prompt_data(i, outputs[i]);
  std::string out;
  open_reply(out, prompts_.front());
  out += '[';
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::ranges::sort(outputs[i].outputs, {}, &SequenceOutput::index);
    for (SequenceOutput& sequence : outputs[i].outputs) {
      if (out.back() != '[') out += ',';
      append_choice(out, i, sequence);
    }
  }
  out += R"(],"prompt_token_ids":)";
  const auto append_ids = [&](const Prompt& prompt) {
    append_integers(out, prompt.data.prompt_token_ids);
  };
  prompts_.size() == 1 ? append_ids(prompts_.front()) : append_list(out, prompts_, append_ids);
  if (options_.beam_tree) append_beam_steps(out, outputs.front());
  append_warnings(out);
  append_usage(out);
  out += '}';
  return out;
}

void ReplyWriter::write(RequestGroup::Chunk chunk, std::string& out) {
  Prompt& prompt = take_prompt_data(chunk.request, chunk.output);
  if (is_chat() && !std::exchange(prompt.announced, true)) {
    for (std::size_t index = 0; index < n_; ++index) {
      open_event(out, prompt);
      append(out, R"([{{"index":{},"delta":{{"role":"assistant","content":""}},)", index);
      out += R"("logprobs":null,"finish_reason":null}])";
      if (index == 0) append_asked_ids(out, prompt);
      close_event(out);
    }
  }
  if (!chunk.output.beam_steps.empty()) {
    open_event(out, prompt);
    out += "[]";
    append_beam_steps(out, chunk.output);
    close_event(out);
  }
  for (SequenceOutput& sequence : chunk.output.outputs) {
    open_event(out, prompt);
    out += '[';
    append_choice(out, chunk.request, sequence);
    out += ']';
    close_event(out);
  }
}

void ReplyWriter::finish(std::string& out) {
  if (options_.include_usage) {
    open_event(out, prompts_.front());
    out += "[]";
    append_usage(out);
    out += "}\n\n";
  }
  append_event(out, kDone);
}

void ReplyWriter::fail(const ApiError& error, std::string& out) {
  append_event(out, error_reply(error).body);
  append_event(out, kDone);
}

// Leaves in `output` only its sequences and its beam steps.
ReplyWriter::Prompt& ReplyWriter::take_prompt_data(std::size_t request, Output& output) {
  Prompt& prompt = prompts_[request];
  prompt.choices.resize(n_);  // Not sooner: n has passed its checks only now.
  Output rest{.outputs = std::exchange(output.outputs, {}),
              .beam_steps = std::exchange(output.beam_steps, {})};
  prompt.data.append(std::exchange(output, std::move(rest)));
  if (!prompt.echo)
    prompt.echo = detokenize(tokenizer_, prompt.data.whole_prompt(), skip_special_tokens_);
  return prompt;
}

void ReplyWriter::open_reply(std::string& out, const Prompt& prompt) const {
  append(out, R"({},"strategy":"{}","seed":{},"choices":)", opening_,
         to_string(prompt.data.strategy), prompt.data.seed);
}

void ReplyWriter::open_event(std::string& out, const Prompt& prompt) const {
  out += "data: ";
  open_reply(out, prompt);
}

void ReplyWriter::close_event(std::string& out) {
  append_warnings(out);
  if (options_.continuous_usage) {
    append_usage(out);
  } else if (options_.include_usage) {
    out += R"(,"usage":null)";
  }
  out += "}\n\n";
}

void ReplyWriter::append_choice(std::string& out, std::size_t request, SequenceOutput& sequence) {
  Prompt& prompt = prompts_[request];
  Choice& choice = prompt.choices.at(sequence.index);
  const std::string_view echo = choice.started ? std::string_view() : *prompt.echo;

  append(out, R"({{"index":{},)", request * n_ + sequence.index);
  std::string_view finish_reason;
  if (is_chat()) {
    ChatReply reply = reader_.read(sequence);
    reply.content.insert(0, echo);
    append_message(out, reply);
    if (reply.finish_reason) finish_reason = to_string(*reply.finish_reason);
  } else {
    append(out, R"("text":{})", json_string(sequence.text.insert(0, echo)));
    if (sequence.finish_reason) finish_reason = to_string(*sequence.finish_reason);
  }
  out += R"(,"token_ids":)";
  append_integers(out, sequence.token_ids);
  if (options_.draft_token_ids) {
    out += R"(,"draft_token_ids":)";
    append_list(out, sequence.draft_token_ids,
                [&](TokenId id) { out += id < 0 ? "null" : std::to_string(id); });
  }
  if (has_logprobs_ && sequence.reasoning_tokens > 0) {
    append(out, R"(,"reasoning_tokens":{})", sequence.reasoning_tokens);
  }
  append_logprobs(out, prompt, choice, sequence);
  append_logits(out, "generation_logits", sequence.generation_logits, vocab_size_);
  if (!choice.started) append_prompt_extras(out, prompt);
  append_ending(out, sequence, finish_reason);
  out += '}';
  choice.started = true;
}

void ReplyWriter::append_message(std::string& out, const ChatReply& reply) const {
  const bool has_more =
      !reply.tool_calls.empty() || (options_.stream && !reply.reasoning_content.empty());
  const std::string content =
      reply.content.empty() && has_more ? "null" : json_string(reply.content);
  if (options_.stream) {
    append(out, R"("delta":{{"content":{})", content);
  } else {
    append(out, R"("message":{{"role":"assistant","content":{},"refusal":null)", content);
  }
  if (!reply.reasoning_content.empty()) {
    append(out, R"(,"reasoning_content":{})", json_string(reply.reasoning_content));
  }
  if (!reply.tool_calls.empty()) {
    append(out, R"(,"tool_calls":{})",
           dump_json(tool_calls_json(reply.tool_calls, options_.stream)));
  }
  out += '}';
}

void ReplyWriter::append_logprobs(std::string& out, const Prompt& prompt, Choice& choice,
                                  SequenceOutput& sequence) const {
  std::vector<LogprobRecord>& records = sequence.logprobs;
  out += R"(,"logprobs":)";
  if (!has_logprobs_) {
    out += "null";
  } else if (is_chat()) {
    out += R"({"content":)";
    append_chat_logprobs(out, records, tokenizer_);
    out += R"(,"refusal":null})";
  } else {
    const bool echoes = options_.echo && !choice.started;
    std::vector<std::size_t> offsets;
    if (echoes)
      offsets = choice.offsets.of_prompt(prompt.data.prompt_token_ids, *prompt.echo, tokenizer_,
                                         prompt.data.taken_back_token.has_value());
    for (const auto& text : sequence.token_texts) offsets.push_back(choice.offsets.of_next(text));
    const auto& earlier = prompt.data.prompt_logprobs;
    if (echoes) records.insert(records.begin(), earlier.begin(), earlier.end());
    append_completion_logprobs(out, records, offsets, tokenizer_);
  }
}

void ReplyWriter::append_prompt_extras(std::string& out, const Prompt& prompt) const {
  if (prompts_.size() > 1) append(out, R"(,"seed":{})", prompt.data.seed);
  if (!is_chat()) append_asked_ids(out, prompt);
  const bool already_echoed = !is_chat() && options_.echo && has_logprobs_;
  if (!prompt.data.prompt_logprobs.empty() && !already_echoed) {
    out += R"(,"prompt_logprobs":)";
    append_chat_logprobs(out, prompt.data.prompt_logprobs, tokenizer_);
  }
  append_logits(out, "context_logits", prompt.data.context_logits, vocab_size_);
}

// Where vLLM puts a prompt's ids: in a chat's first chunk, and in each choice of a completion.
void ReplyWriter::append_asked_ids(std::string& out, const Prompt& prompt) const {
  if (!options_.token_ids) return;
  out += R"(,"prompt_token_ids":)";
  append_integers(out, prompt.data.prompt_token_ids);
}

void ReplyWriter::append_beam_steps(std::string& out, const Output& output) const {
  out += R"(,"beam_steps":)";
  append_list(out, output.beam_steps, [&](const std::vector<BeamNode>& step) {
    append_list(out, step, [&](const BeamNode& node) {
      append(out, R"({{"parent":{},"id":{},"token":{},"cumulative_logprob":{},"finished":{}}})",
             node.parent, node.token, token_string(tokenizer_, node.token),
             floor_logprob(node.cumulative_logprob), node.finished);
    });
  });
}

// Once, though every chunk of the engine's has them. All of a call's requests share one guide.
void ReplyWriter::append_warnings(std::string& out) {
  const std::vector<std::string>& warnings = prompts_.front().data.warnings;
  if (warnings.empty() || std::exchange(has_warned_, true)) return;
  out += R"(,"warnings":)";
  append_list(out, warnings, [&](const std::string& warning) { out += json_string(warning); });
}

void ReplyWriter::append_usage(std::string& out) const {
  Usage total;
  for (const Prompt& prompt : prompts_) {
    const Usage& usage = prompt.data.usage;
    total.prompt_tokens += usage.prompt_tokens;
    total.cached_prompt_tokens += usage.cached_prompt_tokens;
    total.completion_tokens += usage.completion_tokens;
    total.reasoning_tokens += usage.reasoning_tokens;
    total.drafted_tokens += usage.drafted_tokens;
    total.accepted_tokens += usage.accepted_tokens;
  }
  append(out, R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)",
         total.prompt_tokens, total.completion_tokens,
         total.prompt_tokens + total.completion_tokens);
  append(out, R"("prompt_tokens_details":{{"cached_tokens":{}}},)", total.cached_prompt_tokens);
  append(out, R"("completion_tokens_details":{{"reasoning_tokens":{},)", total.reasoning_tokens);
  append(out, R"("accepted_prediction_tokens":{},)", total.accepted_tokens);
  append(out, R"("rejected_prediction_tokens":{}}}}})",
         total.drafted_tokens - total.accepted_tokens);
}

}  // namespace tokendraw::server::openai
