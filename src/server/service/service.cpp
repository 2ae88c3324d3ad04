#include "server/service/service.h"

#include <spdlog/spdlog.h>
#include <strings.h>

#include "server/service/api_error.h"
#include "server/service/call_limits.h"
#include "tokendraw/error.h"

namespace tokendraw::server {
namespace {

// Its time depends on the length of the guess alone.
bool equals_in_constant_time(std::string_view guess, std::string_view secret) {
  volatile std::size_t difference = guess.size() ^ secret.size();
  for (std::size_t i = 0; i < guess.size(); ++i) {
    difference = difference | static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

Service::Service(Engine& engine, ServiceOptions options)
    : engine_(engine),
      options_(std::move(options)),
      metrics_(engine),
      handovers_(engine, options_.limits),
      logits_(options_.limits.max_total_body_bytes),
      chat_(engine.tokenizer(), options_.chat_template) {
  if (!options_.context_server.empty()) {
    if (!handovers_.are_on()) throw InvalidRequest("context_server", "needs a handover_key");
    context_client_.emplace(checked_context_url("context_server", options_.context_server),
                            options_.api_key, options_.limits, handovers_.seal());
  }
  if (!chat_.problem().empty() && !engine.tokenizer().info().chat_template.empty()) {
    spdlog::warn("{}; only plain completions will be served", chat_.problem());
  }
}

std::vector<ParamSource> Service::sources(SamplingParams request,
                                          const ParamSource& protocol_defaults) const {
  std::vector<ParamSource> sources;
  sources.push_back({"request", std::move(request)});
  sources.push_back({"generation_config.json", options_.generation_config});
  sources.push_back(protocol_defaults);
  return sources;
}

void Service::authorize(std::string_view authorization) const {
  if (options_.api_key.empty()) return;
  static const std::string kScheme = "Bearer ";
  const std::string scheme(authorization.substr(0, kScheme.size()));
  if (strcasecmp(scheme.c_str(), kScheme.c_str()) != 0) {
    throw ApiError(401, "this server needs its API key, as 'Authorization: Bearer KEY'");
  }
  if (!equals_in_constant_time(authorization.substr(kScheme.size()), options_.api_key)) {
    throw ApiError(401, "the API key is wrong");
  }
}

void Service::require_serving() const {
  if (draining_) throw ApiError(kShuttingDown);
}

std::shared_ptr<RequestGroup> Service::submit(Request request, std::vector<Prompt> prompts,
                                              FieldAliases aliases) {
  if (prompts.empty()) prompts.push_back(std::move(request.prompt));
  with_aliases(aliases, [&] { check_copies(request.params, prompts.size()); });
  std::vector<Request> requests(prompts.size(), request);
  for (std::size_t i = 0; i < prompts.size(); ++i) requests[i].prompt = std::move(prompts[i]);
  return submit(std::move(requests), std::move(aliases));
}

std::shared_ptr<RequestGroup> Service::submit(std::vector<Request> requests, FieldAliases aliases) {
  require_serving();
  std::vector<Generation> generations;
  generations.reserve(requests.size());
  std::size_t logits_bytes = 0;
  std::shared_ptr<void> reserved;
  try {
    // Logits are made whether or not they are read. They exist twice while the reply is written.
    logits_bytes = 2 * sizeof(float) * check_call_limits(requests, engine_);
    reserved = logits_.hold(logits_bytes);
    if (logits_bytes > 0 && !reserved) {
      throw ApiError(503, "the server is holding too many logits; see --max-total-body-bytes");
    }
    const std::uint64_t call = ++calls_;
    for (Request& request : requests) {
      request.call = call;
      // A context phase is never passed on, so servers cannot call each other in a ring.
      if (context_client_ && !request.context_only && !request.handover) {
        request.handover_source = context_client_->source(request.params.cache_salt);
      }
      generations.push_back(start(std::move(request)));
    }
  } catch (const std::exception&) {
    throw ApiError::from_current_exception().with_aliases(aliases);
  }
  return with_hold(std::make_shared<RequestGroup>(std::move(generations), std::move(aliases),
                                                  metrics_, logits_bytes),
                   std::move(reserved));
}

}  // namespace tokendraw::server
