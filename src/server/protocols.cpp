#include "server/protocols.h"

#include <nlohmann/json.hpp>

#include "json/output_json.h"
#include "server/lmi/protocol.h"
#include "server/openai/protocol.h"
#include "server/playground/assets.h"
#include "server/triton/protocol.h"

namespace tokendraw::server {
namespace {

std::vector<ParamSource> sources_of(const Service& service, const lmi::Options& lmi_options,
                                    const HttpRequest& request) {
  const std::string protocol = request.query_value("protocol");
  const Json body = parse_json(request.body);
  if (protocol.empty() || protocol == "openai") return openai::body_sources(service, body);
  if (protocol == "triton")
    return triton::body_sources(service, request.query_value("model"), body);
  if (protocol == "lmi") return lmi::body_sources(service, lmi_options, body);
  throw InvalidRequest("protocol", "must be openai, triton or lmi");
}

// Under the names of tokenizer_config.json, as vLLM gives them and lm-eval reads them.
std::string tokenizer_info(const Service& service) {
  const Tokenizer& tokenizer = service.engine().tokenizer();
  const auto name_of = [&](std::optional<TokenId> id) {
    return id ? Json(tokenizer.piece(*id)) : Json();
  };
  const std::string& source = service.chat_template();
  return dump_json({{"bos_token", name_of(tokenizer.info().bos_id)},
                    {"eos_token", name_of(tokenizer.info().eos_id)},
                    {"chat_template", source.empty() ? Json() : Json(source)},
                    {"model_max_length", service.engine().limits().max_seq_len}});
}

// The routes that belong to no protocol.
void add_own_routes(Service& service, const lmi::Options& lmi_options, std::vector<Route>& routes) {
  const auto explain_body = [&service, lmi_options](const HttpRequest& request) {
    const std::vector<ParamSource> sources = sources_of(service, lmi_options, request);
    return HttpReply{dump_json(to_json(explain(sources, service.engine().limits().vocab_size)))};
  };
  const auto health = [&service](const HttpRequest&) {
    service.require_serving();
    return HttpReply{R"({"status":"ok"})"};
  };
  const auto version = [](const HttpRequest&) {
    return HttpReply{R"({"version":")" TOKENDRAW_VERSION R"("})"};
  };
  const auto metrics = [&service](const HttpRequest&) {
    return HttpReply{service.metrics().text(), 200, "text/plain; version=0.0.4; charset=utf-8"};
  };
  const auto describe_tokenizer = [info = tokenizer_info(service)](const HttpRequest&) {
    return HttpReply{info};
  };
  routes.push_back({"GET", "/tokenizer_info", describe_tokenizer});
  routes.push_back({"POST", "/v1/explain", explain_body});
  routes.push_back({"GET", "/health", health, Access::open});
  routes.push_back({"GET", "/version", version});
  routes.push_back({"GET", "/metrics", metrics});
}

// These files hold nothing secret, and the page must load before it can ask for the key.
void add_playground_routes(std::vector<Route>& routes) {
  for (const auto& asset : playground::assets()) {
    const auto send = [&asset](const HttpRequest&) {
      return HttpReply{.body = std::string(asset.body),
                       .content_type = std::string(asset.content_type),
                       .headers = {{"Content-Security-Policy",
                                    "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
                                    "form-action 'none'; frame-ancestors 'none'"},
                                   {"Cache-Control", "no-cache"}}};
    };
    routes.push_back({"GET", std::string(asset.path), send, Access::open});
  }
}

}  // namespace

std::vector<Protocol> make_protocols(Service& service, const lmi::Options& lmi_options) {
  // The server's own routes take OpenAI's error shape.
  Protocol first = openai::make_protocol(service);
  add_own_routes(service, lmi_options, first.routes);
  add_playground_routes(first.routes);
  return {std::move(first), triton::make_protocol(service),
          lmi::make_protocol(service, lmi_options)};
}

}  // namespace tokendraw::server
