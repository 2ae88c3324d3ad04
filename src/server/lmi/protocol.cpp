#include "server/lmi/protocol.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "server/lmi/reply_writer.h"
#include "server/openai/protocol.h"
#include "server/service/json_text.h"

namespace tokendraw::server::lmi {
namespace {

// DJL Serving calls a lone model "model", or writes its name with underscores.
void check_model_name(const Service& service, std::string_view name) {
  std::string plain = service.model_name();
  std::ranges::replace_if(plain, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  if (name.empty() || name == "model" || name == service.model_name() || name == plain) return;
  throw service.unknown_model();
}

std::vector<ParamSource> call_sources(const Service& service, const Call& call) {
  std::vector<ParamSource> sources = service.sources(call.params, call.defaults);
  if (call.forces_greedy) sources.insert(sources.begin(), {"do_sample", {.temperature = 0.0}});
  return sources;
}

Answer generate(Service& service, Call call) {
  if (call.inputs.empty()) throw InvalidRequest("inputs", "is required");
  const Request request{.params = merge(call_sources(service, call))};
  auto group =
      service.submit(request, {call.inputs.begin(), call.inputs.end()}, std::move(call.aliases));
  const Framing framing = call.reply.framing;
  return answer_with(
      std::move(group),
      ReplyWriter(call.reply, request.params, std::move(call.inputs), service.engine()),
      framing != Framing::json,
      framing == Framing::events ? kEventStream : "application/jsonlines");
}

Answer invoke(Service& service, const Options& options, const HttpRequest& request) {
  for (const std::string& name : request.arguments) check_model_name(service, name);
  check_model_name(service, request.query_value("model_name"));
  check_model_name(service, request.header("model_name"));
  if (request.header("x-synchronous") == "false") {
    throw InvalidRequest("x-synchronous", "polling is not supported; send stream instead");
  }
  // SageMaker sends the header for an inference component that is an adapter.
  constexpr const char* kAdapterHeader = "X-Amzn-SageMaker-Adapter-Identifier";
  if (!request.header(kAdapterHeader).empty()) throw InvalidRequest(kAdapterHeader, kNoAdapters);
  if (!request.query_value("adapter").empty()) throw InvalidRequest("adapter", kNoAdapters);
  const Json body = parse_json(request.body);
  if (is_openai_body(body)) return openai::complete(service, body, openai::endpoint_of(body));
  return generate(service, read_call(body, options));
}

HttpReply ping(const Service& service, const HttpRequest& request) {
  service.require_serving();
  std::string name = service.model_name();
  try {
    service.authorize(request.header("Authorization"));
  } catch (const ApiError&) {
    name = "model";  // Health checks need no key, but only its holders learn what is served.
  }
  return {fmt::format(R"({{{}:{{"status":"Healthy"}}}})", json_string(name))};
}

}  // namespace

std::vector<ParamSource> body_sources(const Service& service, const Options& options,
                                      const Json& body) {
  if (is_openai_body(body)) return openai::body_sources(service, body);
  return call_sources(service, read_call(body, options));
}

Protocol make_protocol(Service& service, const Options& options) {
  const auto post = [&service, options](const HttpRequest& request) {
    return invoke(service, options, request);
  };
  const auto health = [&service](const HttpRequest& request) { return ping(service, request); };
  return {"/predictions",
          {{"POST", "/invocations", post},
           {"POST", "/predictions/{name...}", post},
           {"POST", "/models/{name}/invoke", post},
           {"GET", "/ping", health, Access::open}},
          [options](const ApiError& error) { return error_reply(error, options.tgi_compat); }};
}

}  // namespace tokendraw::server::lmi
