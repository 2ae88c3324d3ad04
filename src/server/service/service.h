#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/service/context_client.h"
#include "server/service/handovers.h"
#include "server/service/limits.h"
#include "server/service/metrics.h"
#include "server/service/named_groups.h"
#include "server/service/request_group.h"
#include "tokendraw/chat.h"
#include "tokendraw/engine.h"
#include "tokendraw/explain.h"

namespace tokendraw::server {

using Prompt = decltype(Request::prompt);

struct ServiceOptions {
  std::string model_name;
  std::string chat_template;         // Jinja source, in place of the model's own.
  SamplingParams generation_config;  // The model's sampling values, if they are to count.
  std::string api_key;               // Empty lets everyone in.
  std::string context_server;        // The URL of a server that reads every prompt for this one.
  TransportLimits limits;
};

// What every protocol shares, whatever its transport. Every method is thread-safe.
class Service {
 public:
  // Throws InvalidRequest if the options hold a chat template or a URL that cannot be used.
  Service(Engine& engine, ServiceOptions options);
  virtual ~Service() = default;

  const Engine& engine() const { return engine_; }
  const std::string& model_name() const { return options_.model_name; }
  const TransportLimits& limits() const { return options_.limits; }
  const Handovers& handovers() const { return handovers_; }
  const ChatRequestBuilder& chat() const { return chat_; }
  Metrics& metrics() { return metrics_; }
  NamedGroups& named_groups() { return named_groups_; }

  // A request's values, then the model's, then the protocol's: for merge() and explain().
  std::vector<ParamSource> sources(SamplingParams request,
                                   const ParamSource& protocol_defaults) const;

  // Throws a ApiError unless this value of an Authorization header holds the key.
  void authorize(std::string_view authorization) const;

  // The 404 for a client that names another model.
  ApiError unknown_model() const { return {404, "this server has only " + model_name(), "model"}; }

  // Checks a call's limits and starts all of its requests, or none. It tokenizes, so keep it off
  // threads that carry streams. Throws a ApiError.
  std::shared_ptr<RequestGroup> submit(std::vector<Request> requests, FieldAliases aliases);

  // The same for a copy of `request` with each of these prompts. With none, it keeps its own.
  std::shared_ptr<RequestGroup> submit(Request request, std::vector<Prompt> prompts,
                                       FieldAliases aliases);

  // From now on, submit() and require_serving() throw kShuttingDown.
  void start_draining() { draining_ = true; }
  bool is_draining() const { return draining_; }
  void require_serving() const;

 protected:
  // The one way from any protocol into the engine.
  virtual Generation start(Request request) { return engine_.submit(std::move(request)); }

 private:
  Engine& engine_;
  ServiceOptions options_;
  Metrics metrics_;
  NamedGroups named_groups_;
  Handovers handovers_;
  ByteBudget logits_;
  std::optional<ContextClient> context_client_;
  ChatRequestBuilder chat_;
  std::atomic<bool> draining_ = false;
  std::atomic<std::uint64_t> calls_ = 0;
};

}  // namespace tokendraw::server
