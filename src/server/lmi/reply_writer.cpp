#include "server/lmi/reply_writer.h"

#include <algorithm>

#include "server/service/json_text.h"
#include "text/detokenizer.h"

namespace tokendraw::server::lmi {
namespace {

constexpr int kFailedDependency = 424;

// The names of DJL Serving's exceptions, which its clients see.
const char* exception_name(const ApiError& error) {
  if (error.is_temporary() || error.status() > 500) return "ServiceUnavailableException";
  if (error.status() == 405) return "MethodNotAllowedException";
  if (error.status() != 404) return "BadRequestException";
  return error.field().empty() ? "ResourceNotFoundException" : "ModelNotFoundException";
}

const char* tgi_error_type(const ApiError& error) {
  if (error.is_temporary()) return "overloaded";
  return error.status() >= 500 ? "generation" : "validation";
}

const char* finish_reason(const SequenceOutput& sequence) {
  if (sequence.finish_reason == FinishReason::length) return "length";
  if (sequence.finish_reason != FinishReason::stop) return "abort";
  const bool is_eos = std::holds_alternative<std::monostate>(sequence.stop_reason);
  return is_eos ? "eos_token" : "stop_sequence";
}

// A token's share of the sequence's text, which starts at byte `start` and moves it on. The shares
// must add up to the text: so a stop string is cut from them, and the last takes what is left.
std::string_view take_share(const SequenceOutput& sequence, std::size_t token, std::size_t& start) {
  const bool is_last = sequence.finish_reason && token + 1 == sequence.token_texts.size();
  const std::size_t most = is_last ? SIZE_MAX : sequence.token_texts.at(token).size();
  const std::string_view share = std::string_view(sequence.text).substr(start, most);
  start += share.size();
  return share;
}

}  // namespace

HttpReply error_reply(const ApiError& error, bool tgi_compat) {
  const std::string message = json_string(error.what());
  // DJL Serving gives its Python handler's errors one shape, and its front end's another.
  const bool from_handler = error.status() == 400 || error.status() == 500;
  HttpReply reply{"{", error.is_temporary() ? 503 : error.status()};
  if (from_handler) reply.status = kFailedDependency;
  if (from_handler || tgi_compat) append(reply.body, R"("error":{},)", message);
  if (tgi_compat) append(reply.body, R"("error_type":"{}",)", tgi_error_type(error));
  append(reply.body, R"("code":{})", reply.status);
  if (!from_handler) {
    append(reply.body, R"(,"type":"{}","message":{})", exception_name(error), message);
  }
  reply.body += '}';
  return reply;
}

ReplyWriter::ReplyWriter(ReplyOptions options, const SamplingParams& params,
                         std::vector<std::string> inputs, const Engine& engine)
    : options_(options),
      inputs_(std::move(inputs)),
      tokenizer_(engine.tokenizer()),
      vocab_size_(engine.limits().vocab_size),
      has_top_tokens_(params.logprob_count() > 0),
      ranks_samples_(params.best_of > 1 && params.use_beam_search != true),
      truncates_(params.truncate_prompt_tokens.has_value()),
      is_beam_search_(params.use_beam_search == true) {}

std::string ReplyWriter::whole(std::vector<Output> outputs) const {
  const bool is_list = options_.is_list || options_.tgi_compat;
  std::string out = is_list ? "[" : "";
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::ranges::sort(outputs[i].outputs, {}, &SequenceOutput::index);
    if (ranks_samples_) {
      std::ranges::stable_sort(outputs[i].outputs, std::greater(),
                               &SequenceOutput::cumulative_logprob);
    }
    out += i == 0 ? "{" : ",{";
    append_result(out, inputs_[i], outputs[i]);
    out += '}';
  }
  if (is_list) out += ']';
  return out;
}

void ReplyWriter::write(RequestGroup::Chunk chunk, std::string& out) {
  const bool has_output = !chunk.output.outputs.empty();
  streamed_.append(std::move(chunk.output));
  if (!has_output) return;
  const SequenceOutput& sequence = streamed_.outputs.front();
  bool has_ended = false;
  for (; sent_tokens_ < sequence.logprobs.size(); ++sent_tokens_) {
    // A token waits while its text may yet begin a stop string. So does a beam search's newest,
    // which may be its last although the search has not yet ended.
    const bool is_newest = sent_tokens_ + 1 == sequence.logprobs.size();
    const std::size_t end = sent_bytes_ + sequence.token_texts.at(sent_tokens_).size();
    if (!sequence.finish_reason && (end > sequence.text.size() || (is_newest && is_beam_search_)))
      return;
    has_ended = sequence.finish_reason && is_newest;
    append_line(out, sequence.logprobs[sent_tokens_],
                take_share(sequence, sent_tokens_, sent_bytes_), has_ended);
  }
  // The id -1 is LMI's mark for a line without a token.
  if (sequence.finish_reason && !has_ended) append_line(out, {.token = -1}, "", true);
}

void ReplyWriter::fail(const ApiError& error, std::string& out) {
  open_line(out);
  out += R"({"token":)";
  append_token(out, -1, R"("")", -1);
  out += R"(,"generated_text":"",)";
  out += R"("details":{"finish_reason":"error","generated_tokens":null,"inputs":null},)";
  // DJL's schema gives no cause, so the members of an error reply follow.
  out += error_reply(error, options_.tgi_compat).body.substr(1);
  close_line(out);
}

void ReplyWriter::open_line(std::string& out) const {
  if (options_.framing == Framing::events) out += "data: ";
}

void ReplyWriter::close_line(std::string& out) const {
  out += options_.framing == Framing::events ? "\n\n" : "\n";
}

void ReplyWriter::append_line(std::string& out, const LogprobRecord& record, std::string_view text,
                              bool is_last) const {
  open_line(out);
  out += R"({"token":)";
  append_token(out, record.token, json_string(text), record.logprob);
  if (has_top_tokens_) {
    out += R"(,"top_tokens":)";
    append_top_tokens(out, record);
  }
  if (is_last) {
    out += ',';
    append_result(out, inputs_.front(), streamed_);
  }
  out += '}';
  close_line(out);
}

void ReplyWriter::append_result(std::string& out, const std::string& input,
                                const Output& output) const {
  std::string prefix;
  if (options_.full_text) {
    prefix = truncates_ ? detokenize(tokenizer_, output.whole_prompt(), true) : input;
  }
  const auto append_text = [&](const SequenceOutput& sequence) {
    append(out, R"("generated_text":{})", json_string(prefix + sequence.text));
  };
  append_text(output.outputs.front());
  if (!options_.details) return;

  out += R"(,"details":{)";
  append_sequence(out, output.outputs.front());
  append(out, R"(,"inputs":{},"input_length":{},"strategy":"{}","seed":{})", json_string(input),
         output.usage.prompt_tokens, to_string(output.strategy), output.seed);
  if (!output.prompt_logprobs.empty() || options_.tgi_compat) append_prefill(out, output);
  append_logits(out, "context_logits", output.context_logits, vocab_size_);
  if (output.outputs.size() > 1) {
    out += R"(,"best_of_sequences":)";
    append_list(out, std::span(output.outputs).subspan(1), [&](const SequenceOutput& sequence) {
      out += '{';
      append_sequence(out, sequence);
      out += ',';
      append_text(sequence);
      out += '}';
    });
  }
  out += '}';
}

void ReplyWriter::append_sequence(std::string& out, const SequenceOutput& sequence) const {
  append(out, R"("finish_reason":"{}","generated_tokens":{})", finish_reason(sequence),
         sequence.token_ids.size());
  if (sequence.beam_score) append(out, R"(,"beam_score":{})", floor_logprob(*sequence.beam_score));
  append_logits(out, "generation_logits", sequence.generation_logits, vocab_size_);
  if (options_.framing != Framing::json) return;  // A stream has sent its tokens.

  out += R"(,"tokens":)";
  std::size_t token = 0;
  std::size_t start = 0;
  append_list(out, sequence.logprobs, [&](const LogprobRecord& record) {
    append_token(out, record.token, json_string(take_share(sequence, token++, start)),
                 record.logprob);
  });
  if (!has_top_tokens_) return;
  out += R"(,"top_tokens":)";
  append_list(out, sequence.logprobs, [&](const auto& record) { append_top_tokens(out, record); });
}

void ReplyWriter::append_prefill(std::string& out, const Output& output) const {
  const std::vector<LogprobRecord>& records = output.prompt_logprobs;
  Detokenizer detokenizer(tokenizer_, false);  // The engine makes no text of a prompt.
  out += R"(,"prefill":)";
  append_list(out, records, [&](const LogprobRecord& record) {
    std::string text;
    detokenizer.push(record.token, text);
    append_token(out, record.token, json_string(text),
                 record.rank == 0 ? std::nullopt : std::optional(record.logprob));
  });
  if (records.empty() || records.back().top.empty()) return;
  out += R"(,"prefill_top_tokens":)";
  append_list(out, records, [&](const auto& record) { append_top_tokens(out, record); });
}

void ReplyWriter::append_top_tokens(std::string& out, const LogprobRecord& record) const {
  append_list(out, record.top, [&](const TokenLogprob& candidate) {
    append_token(out, candidate.token, token_string(tokenizer_, candidate.token),
                 candidate.logprob);
  });
}

void ReplyWriter::append_token(std::string& out, TokenId id, std::string_view quoted_text,
                               std::optional<float> logprob) const {
  append(out, R"({{"id":{},"text":{},"{}":)", id, quoted_text,
         options_.tgi_compat ? "logprob" : "log_prob");
  logprob ? append(out, "{}", floor_logprob(*logprob)) : append(out, "null");
  const bool is_special = id < 0 || tokenizer_.is_special(id);
  if (options_.tgi_compat) {
    append(out, R"(,"special":{})", is_special);
  } else if (is_special) {
    out += R"(,"special_token":true)";
  }
  out += '}';
}

}  // namespace tokendraw::server::lmi
