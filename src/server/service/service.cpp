#include "server/service/service.h"

#include <spdlog/spdlog.h>
#include <strings.h>

#include "server/service/call_limits.h"

namespace tokendraw::server {
namespace {

// Its time depends on the guess's length alone, so timing tells nothing of the secret.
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
      chat_(engine.tokenizer(), options_.chat) {
  engine.prepare_for_guides();
  if (!chat_.problem().empty() && !engine.tokenizer().info().chat_template.empty()) {
    spdlog::warn("{}; only plain completions will be served", chat_.problem());
  }
}

const std::string& Service::chat_template() const {
  const std::string& given = options_.chat.chat_template;
  return given.empty() ? engine_.tokenizer().info().chat_template : given;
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
  Reservation logits;
  with_aliases(aliases, [&] {
    // Logits are made whether or not they are read. They exist twice while the reply is written.
    logits = memory_.logits.reserve(2 * sizeof(float) * check_call_limits(requests, engine_));
    const std::uint64_t call = ++calls_;
    for (Request& request : requests) {
      request.call = call;
      for (const auto& hook : hooks_) hook(request);
      generations.push_back(engine_.submit(std::move(request)));
    }
  });
  return std::make_shared<RequestGroup>(std::move(generations), std::move(aliases), metrics_,
                                        std::move(logits));
}

}  // namespace tokendraw::server
