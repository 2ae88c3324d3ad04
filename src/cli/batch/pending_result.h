// One record on its way through the engine.
#pragma once

#include <memory>

#include "cli/batch/line_request.h"
#include "server/openai/protocol.h"

namespace tokendraw::cli {

struct Result {
  Json answer = Json::object();  // As --json prints it. Empty if there is a failure.
  std::optional<RequestFailure> failure;
  std::optional<server::HttpReply> reply;  // The server's, to a request body of its own.

  std::size_t count_cut_off() const;  // The sequences that ran out of tokens.
};

class PendingResult {
 public:
  // The result, once there is one. From the first call on, its output wakes the main thread.
  std::optional<Result> poll();

 private:
  friend class RecordStarter;

  void fail(const server::ApiError& error);
  Json answer_of(const Output& output);

  const Tokenizer* tokenizer_ = nullptr;
  std::optional<Generation> generation_;     // A Prompt has this,
  std::optional<server::WholeReply> reply_;  // and a Call this.
  std::optional<ReplyReader> reader_;
  Output output_;
  std::optional<Result> result_;
  bool is_watched_ = false;
};

class RecordStarter {
 public:
  // `engine` must outlive this, and this what it starts.
  RecordStarter(const PromptSettings& flags, PromptSource source, const EngineSettings& settings,
                const StartedEngine& engine);

  // A bad record gives a result that has failed. If it `may_wait`, there is none while the engine
  // has no room for it.
  std::optional<PendingResult> start(const Record& record, bool may_wait);

 private:
  server::Service& service();

  Engine& engine_;
  RequestMaker maker_;
  PromptSource source_;
  server::ServiceOptions service_options_;
  std::unique_ptr<server::Service> service_;  // Made on demand, since it starts a guide worker.
};

}  // namespace tokendraw::cli
