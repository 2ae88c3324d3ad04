// Writes one response, whole or as server-sent events. A whole one is a stream of a single chunk,
// whose events are dropped.
#pragma once

#include "server/http/protocol.h"
#include "server/openai/call.h"
#include "server/openai/responses/output_items.h"
#include "server/openai/responses/text_logprobs.h"

namespace tokendraw::server::openai::responses {

class ResponseWriter : public StreamWriter {
 public:
  // `params` are the call's merged values.
  ResponseWriter(const ReplyOptions& reply, ResponseOptions options, const SamplingParams& params,
                 ReplyReader reader, const Tokenizer& tokenizer);

  std::string whole(std::vector<Output> outputs);

  void write(RequestGroup::Chunk chunk, std::string& out) override;
  void finish(std::string& out) override;
  void fail(const ApiError& error, std::string& out) override;

 private:
  void take(Output output);
  void add(SequenceOutput& sequence);
  void add_text(OutputItems::Kind kind, std::string_view text, std::string_view logprobs = "[]");
  void open_call(const ToolCallDelta& call);
  void end(ChatFinishReason reason);
  void send_response(std::string_view type);
  void append_response(std::string& out) const;
  void append_usage(std::string& out) const;

  std::string opening_;  // The fields that never change.
  NamespacedFunctions namespaced_;
  ReplyReader reader_;
  const Tokenizer& tokenizer_;
  Events events_;
  OutputItems items_;
  TextLogprobs logprobs_;
  std::optional<Output> totals_;                   // All but the sequence, from the first chunk on.
  std::optional<std::vector<TokenId>> token_ids_;  // If they were asked for.
  Status status_ = Status::in_progress;
  bool is_out_of_tokens_ = false;
  std::string error_ = "null";
};

}  // namespace tokendraw::server::openai::responses
