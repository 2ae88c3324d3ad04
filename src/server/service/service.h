// What every protocol shares, whatever its transport: the way into the engine, the API key, limits,
// the memory budget, metrics and draining. This folder knows no protocol's body.
#pragma once

#include <atomic>

#include "server/service/call_statistics.h"
#include "server/service/named_groups.h"
#include "server/service/request_group.h"
#include "tokendraw/chat.h"
#include "tokendraw/explain.h"

namespace tokendraw::server {

using Prompt = decltype(Request::prompt);

struct ServiceOptions {
  std::string model_name;
  ChatSettings chat;
  SamplingParams generation_config;  // The model's sampling values, if they are to count.
  std::string api_key;               // Empty lets everyone in.
  TransportLimits limits;
  std::string triton_models = "inflight";  // Which set of models Triton's routes show.
};

// Every method is thread-safe, but on_submit().
class Service {
 public:
  // Throws InvalidRequest if the options hold chat settings that cannot be used.
  Service(Engine& engine, ServiceOptions options);

  const Engine& engine() const { return engine_; }
  const std::string& model_name() const { return options_.model_name; }
  const TransportLimits& limits() const { return options_.limits; }
  const std::string& api_key() const { return options_.api_key; }
  const MemoryBudget& memory() const { return memory_; }
  const ChatRequestBuilder& chat() const { return chat_; }
  const std::string& chat_template() const;  // Its source, or empty.
  Metrics& metrics() { return metrics_; }
  const std::string& triton_models() const { return options_.triton_models; }
  CallStatistics& statistics() { return statistics_; }
  const CallStatistics& statistics() const { return statistics_; }
  NamedGroups& named_groups() { return named_groups_; }

  // A request's values, then the model's, then the protocol's: for merge() and explain().
  std::vector<ParamSource> sources(SamplingParams request,
                                   const ParamSource& protocol_defaults) const;

  // Throws an ApiError unless this value of an Authorization header holds the key.
  void authorize(std::string_view authorization) const;

  // The 404 for a client that names another model.
  ApiError unknown_model() const { return {404, "this server has only " + model_name(), "model"}; }

  // Checks a call's limits and starts all of its requests, or none. It tokenizes, so keep it off
  // the network threads. Throws an ApiError.
  std::shared_ptr<RequestGroup> submit(std::vector<Request> requests, FieldAliases aliases);

  // The same for a copy of `request` with each of these prompts. With none, it keeps its own.
  std::shared_ptr<RequestGroup> submit(Request request, std::vector<Prompt> prompts,
                                       FieldAliases aliases);

  // Has submit() show each request to `hook`, which may change it, before the engine gets it. Call
  // this before serving.
  void on_submit(std::function<void(Request&)> hook) { hooks_.push_back(std::move(hook)); }

  // From now on, submit() and require_serving() throw kShuttingDown.
  void start_draining() { draining_ = true; }
  bool is_draining() const { return draining_; }
  void require_serving() const;

 private:
  Engine& engine_;
  ServiceOptions options_;
  Metrics metrics_;
  CallStatistics statistics_;
  NamedGroups named_groups_;
  MemoryBudget memory_{options_.limits};
  ChatRequestBuilder chat_;
  std::atomic<bool> draining_ = false;
  std::atomic<std::uint64_t> calls_ = 0;
  std::vector<std::function<void(Request&)>> hooks_;
};

}  // namespace tokendraw::server
