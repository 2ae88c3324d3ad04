// Writes one LMI call's reply, whole or a token on each line.
#pragma once

#include "server/http/protocol.h"
#include "server/lmi/call.h"

namespace tokendraw::server::lmi {

// 424 and {error, code} for a bad payload or a failed generation, else {code, type, message}.
HttpReply error_reply(const ApiError& error, bool tgi_compat);

class ReplyWriter : public StreamWriter {
 public:
  // `params` are the call's merged values.
  ReplyWriter(ReplyOptions options, const SamplingParams& params, std::vector<std::string> inputs,
              const Engine& engine);

  std::string whole(std::vector<Output> outputs) const;

  void write(RequestGroup::Chunk chunk, std::string& out) override;
  void fail(const ApiError& error, std::string& out) override;

 private:
  void open_line(std::string& out) const;
  void close_line(std::string& out) const;
  void append_line(std::string& out, const LogprobRecord& record, std::string_view text,
                   bool is_last) const;
  void append_result(std::string& out, const std::string& input, const Output& output) const;
  void append_sequence(std::string& out, const SequenceOutput& sequence) const;
  void append_prefill(std::string& out, const Output& output) const;
  void append_top_tokens(std::string& out, const LogprobRecord& record) const;
  void append_token(std::string& out, TokenId id, std::string_view quoted_text,
                    std::optional<float> logprob) const;

  ReplyOptions options_;
  std::vector<std::string> inputs_;
  const Tokenizer& tokenizer_;
  std::size_t vocab_size_;
  bool has_top_tokens_;
  bool ranks_samples_;
  bool truncates_;
  bool is_beam_search_;
  Output streamed_;  // All that has come, since the last line repeats the whole text.
  std::size_t sent_tokens_ = 0;
  std::size_t sent_bytes_ = 0;
};

}  // namespace tokendraw::server::lmi
