#include "server/triton/protocol.h"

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

// Calls `read` with the body, unpacked if need be.
template <typename Read>
auto read_body(const Service& service, const HttpRequest& request, Read read,
               std::size_t more_bytes = 0) {
  const std::string_view encoding = request.header("Content-Encoding");
  if (encoding.empty() || encoding == "identity") return read(request.body);
  const std::string unpacked =
      unpack(request.body, encoding, service.limits().max_body_bytes + more_bytes);
  request.counted_bytes = std::max(request.counted_bytes, unpacked.size());
  return read(unpacked);
}

Answer infer(Service& service, const HttpRequest& request) {
  const ModelSpec& model = model_of(service, request);
  const auto read = [&](std::string_view text) {
    const std::size_t json_bytes =
        json_length(text, request.header("Inference-Header-Content-Length"));
    check_body_size(service, json_bytes);
    InferBody body =
        read_infer(model, parse_json(text.substr(0, json_bytes)), text.substr(json_bytes));
    request.counted_bytes -= text.size() - ordinary_body_bytes(service, body.request, text.size(),
                                                               text.size() - json_bytes);
    return body;
  };
  InferBody body = read_body(service, request, read, disagg::extra_body_bytes(service));
  const ReplyRoom room = body.is_binary(kHandoverTensor) ? ReplyRoom() : json_room(service);
  Inference inference = start_inference(service, body.request, {.room = room});
  body.request.inputs.clear();
  // A hand-over is floats, which are slow to compress and hardly shrink.
  const bool packs = body.request.type != RequestType::context_only;
  const auto render = [body, accepted = std::string(packs ? request.header("Accept-Encoding")
                                                          : "")](const InferResponse& response) {
    return pack(infer_reply(body, response), accepted);
  };
  if (!inference.group) return render(inference.response);
  return WholeReply{std::move(inference.group),
                    [responder = std::move(inference.responder), render](auto outputs) {
                      return render(responder->whole(std::move(outputs)));
                    }};
}

// Writes the reply of generate, or the events of generate_stream.
class GenerateWriter : public StreamWriter {
 public:
  GenerateWriter(InferRequest request, std::shared_ptr<Responder> responder)
      : request_(std::move(request)), responder_(std::move(responder)) {}

  std::string whole(std::vector<Output> outputs) {
    return generate_text(request_, responder_->whole(std::move(outputs)));
  }
  void write(RequestGroup::Chunk chunk, std::string& out) override {
    for (const InferResponse& response : responder_->next(std::move(chunk))) {
      append_event(out, generate_text(request_, response));
    }
  }
  void fail(const ApiError& error, std::string& out) override {
    append_event(out, error_text(error));
  }

 private:
  InferRequest request_;
  std::shared_ptr<Responder> responder_;
};

template <bool kStreams>
Answer generate(Service& service, const HttpRequest& http) {
  const ModelSpec& model = model_of(service, http);
  InferRequest request = read_body(
      service, http, [&](std::string_view body) { return read_generate(model, parse_json(body)); });
  Inference inference =
      start_inference(service, request, {.can_stream = kStreams, .room = json_room(service)});
  request.inputs.clear();
  if (inference.group) {
    return answer_with(std::move(inference.group),
                       GenerateWriter(std::move(request), std::move(inference.responder)),
                       kStreams);
  }
  if (!kStreams) return HttpReply{generate_text(request, inference.response)};
  HttpReply reply{.content_type = kEventStream};
  append_event(reply.body, generate_text(request, inference.response));
  return reply;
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
  append_list(out, served_models(service), [&](const ModelSpec* model) {
    append(out, R"({{"name":"{}","version":"{}","state":"READY"}})", model->name, kModelVersion);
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
      {"GET", "/v2/models/stats",
       [&service](const HttpRequest&) {
         return HttpReply{statistics_text(service.statistics(), served_models(service))};
       }},
      {"POST", "/v2/repository/index",
       [&service](const HttpRequest&) { return repository_index(service); }},
  };
  const auto add = [&](const char* method, const std::string& action, auto handle,
                       std::size_t extra_body_bytes = 0) {
    const auto bound = [handle, &service](const HttpRequest& request) -> Answer {
      return handle(service, request);
    };
    for (const char* model : {"/v2/models/{name}", "/v2/models/{name}/versions/{version}"}) {
      routes.push_back({method, model + action, bound, Access::needs_key, extra_body_bytes});
    }
  };
  add("GET", "", [](Service& served, const HttpRequest& request) {
    return HttpReply{metadata_text(model_of(served, request))};
  });
  add("GET", "/config", [](Service& served, const HttpRequest& request) {
    return HttpReply{config_text(model_of(served, request))};
  });
  add("GET", "/stats", [](Service& served, const HttpRequest& request) {
    return HttpReply{statistics_text(served.statistics(), {&model_of(served, request)})};
  });
  add("GET", "/ready", [](Service& served, const HttpRequest& request) {
    model_of(served, request);
    return readiness(served);
  });
  add("POST", "/infer", infer, disagg::extra_body_bytes(service));
  add("POST", "/generate", generate<false>);
  add("POST", "/generate_stream", generate<true>);
  return {"/v2", std::move(routes),
          [](const ApiError& error) { return HttpReply{error_text(error), error.status()}; }};
}

std::vector<ParamSource> body_sources(const Service& service, std::string_view model,
                                      const Json& body) {
  const ModelSpec& spec =
      model.empty() ? *served_models(service).front() : find_model(service.triton_models(), model);
  return param_sources(service, body.contains("inputs") ? read_infer(spec, body, "").request
                                                        : read_generate(spec, body));
}

}  // namespace tokendraw::server::triton
