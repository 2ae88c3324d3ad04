#include "server/triton/protocol.h"

#include <nlohmann/json.hpp>

#include "server/service/json_text.h"
#include "server/triton/compression.h"
#include "server/triton/http_reply.h"
#include "server/triton/inference.h"

namespace tokendraw::server::triton {
namespace {

const ModelSpec& model_of(const Service& service, const HttpRequest& request) {
  return find_served_model(service, request.arguments[0],
                           request.arguments.size() > 1 ? request.arguments[1] : "");
}

// A byte takes up to five characters of JSON, and the client must be able to send them back.
ReplyRoom json_room(const Service& service) {
  return {service.limits().max_body_bytes / 5, "as JSON; ask infer for it as binary data"};
}

// Calls `read` with the body, unpacked if need be.
template <typename Read>
auto read_body(const Service& service, const HttpRequest& request, Read read,
               std::size_t more_bytes = 0) {
  const std::string_view encoding = request.header("Content-Encoding");
  if (encoding.empty() || encoding == "identity") return read(request.body);
  const std::string unpacked =
      unpack(request.body, encoding, service.limits().max_body_bytes + more_bytes);
  request.unpacked_bytes = unpacked.size();
  return read(unpacked);
}

InferRequest generate_request(const Service& service, const HttpRequest& request) {
  const ModelSpec& model = model_of(service, request);
  return read_body(service, request,
                   [&](std::string_view body) { return read_generate(model, parse_json(body)); });
}

Answer answer_once(Inference inference, std::function<HttpReply(const InferResponse&)> render) {
  if (!inference.group) return render(inference.response);
  return WholeReply{std::move(inference.group),
                    [responder = std::move(inference.responder), render = std::move(render)](
                        auto outputs) { return render(responder->whole(std::move(outputs))); }};
}

Answer infer(Service& service, const HttpRequest& request) {
  const ModelSpec& model = model_of(service, request);
  const auto read = [&](std::string_view text) {
    const std::string_view head_length = request.header("Inference-Header-Content-Length");
    const std::size_t json_bytes = json_length(text, head_length);
    check_body_size(service, json_bytes);
    InferBody body = read_infer_body(model, text, head_length);
    request.handover_bytes = std::min(handover_bytes(body.request), text.size() - json_bytes);
    check_body_size(service, text.size() - request.handover_bytes);
    return body;
  };
  InferBody body = read_body(service, request, read, service.handovers().max_bytes());
  const ReplyRoom room = body.is_binary(kHandoverTensor) ? ReplyRoom() : json_room(service);
  Inference inference = start_inference(service, body.request, {.room = room});
  body.request.inputs.clear();
  // A hand-over is floats, which are slow to compress and hardly shrink.
  const bool packs = body.request.type != RequestType::context_only;
  return answer_once(
      std::move(inference),
      [body, accepted = std::string(packs ? request.header("Accept-Encoding") : "")](
          const InferResponse& response) { return pack(infer_reply(body, response), accepted); });
}

Answer generate(Service& service, const HttpRequest& http) {
  InferRequest request = generate_request(service, http);
  Inference inference = start_inference(service, request, {.room = json_room(service)});
  request.inputs.clear();
  return answer_once(std::move(inference), [request](const InferResponse& response) {
    return HttpReply{generate_text(request, response)};
  });
}

std::string event(const std::string& json) { return "data: " + json + "\n\n"; }

class EventWriter : public StreamWriter {
 public:
  EventWriter(InferRequest request, std::shared_ptr<Responder> responder)
      : request_(std::move(request)), responder_(std::move(responder)) {}

  void write(RequestGroup::Chunk piece, std::string& out) override {
    for (const InferResponse& response : responder_->next(std::move(piece))) {
      out += event(generate_text(request_, response));
    }
  }
  void finish(std::string&) override {}
  void fail(const ApiError& error, std::string& out) override { out += event(error_text(error)); }

 private:
  InferRequest request_;
  std::shared_ptr<Responder> responder_;
};

Answer generate_stream(Service& service, const HttpRequest& http) {
  InferRequest request = generate_request(service, http);
  Inference inference =
      start_inference(service, request, {.can_stream = true, .room = json_room(service)});
  request.inputs.clear();
  if (!inference.group) {
    return HttpReply{event(generate_text(request, inference.response)), 200,
                     StreamedReply().content_type};
  }
  return StreamedReply{
      std::move(inference.group),
      std::make_unique<EventWriter>(std::move(request), std::move(inference.responder))};
}

// Triton says that it is not ready with 400.
HttpReply readiness(const Service& service) { return {"", service.is_draining() ? 400 : 200}; }

HttpReply server_metadata(const HttpRequest&) {
  std::string out = R"({"name":"tokendraw","version":")" TOKENDRAW_VERSION R"(","extensions":)";
  append_list(out, kExtensions, [&](std::string_view name) { out += json_string(name); });
  return {out + '}'};
}

HttpReply repository_index(const Service& service) {
  std::string out;
  append_list(out, served_models(service), [&](const ModelSpec& model) {
    append(out, R"({{"name":"{}","version":"{}","state":"READY"}})", model.name, kModelVersion);
  });
  return {out};
}

}  // namespace

Protocol make_protocol(Service& service) {
  std::vector<Route> routes = {
      {"GET", "/v2", server_metadata},
      {"GET", "/v2/health/live", [](const HttpRequest&) { return HttpReply{}; }, Access::open},
      {"GET", "/v2/health/ready", [&service](const HttpRequest&) { return readiness(service); },
       Access::open},
      {"POST", "/v2/repository/index",
       [&service](const HttpRequest&) { return repository_index(service); }},
  };
  const auto add = [&](const char* method, const std::string& action, auto handle) {
    const auto bound = [handle, &service](const HttpRequest& request) -> Answer {
      return handle(service, request);
    };
    for (const char* model : {"/v2/models/{name}", "/v2/models/{name}/versions/{version}"}) {
      routes.push_back({method, model + action, bound, Access::needs_key, action == "/infer"});
    }
  };
  add("GET", "", [](Service& served, const HttpRequest& request) {
    return HttpReply{metadata_text(model_of(served, request))};
  });
  add("GET", "/config", [](Service& served, const HttpRequest& request) {
    return HttpReply{config_text(model_of(served, request))};
  });
  add("GET", "/ready", [](Service& served, const HttpRequest& request) {
    model_of(served, request);
    return readiness(served);
  });
  add("POST", "/infer", infer);
  add("POST", "/generate", generate);
  add("POST", "/generate_stream", generate_stream);
  return {"/v2", std::move(routes),
          [](const ApiError& error) { return HttpReply{error_text(error), error.status()}; }};
}

std::vector<ParamSource> body_sources(const Service& service, std::string_view model,
                                      const Json& body) {
  const ModelSpec& spec = find_model(model.empty() ? "ensemble" : model);
  return param_sources(service, body.contains("inputs") ? read_infer(spec, body, "").request
                                                        : read_generate(spec, body));
}

}  // namespace tokendraw::server::triton
