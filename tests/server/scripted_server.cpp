// The product's server around a scripted model, with /test/ routes that look inside. Arguments are
// NAME=VALUE. tests/python/support/serving.py describes the vocabulary and what each marker does.

#include <algorithm>
#include <iostream>
#include <limits>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "json/params_json.h"
#include "server/disagg/context_client.h"
#include "server/http/http_server.h"
#include "server/protocols.h"
#include "server/triton/grpc/grpc_port.h"
#include "support/piece_tokenizer.h"
#include "support/seeing_model.h"

namespace tokendraw::server {
namespace {

constexpr TokenId kBos = 256;
constexpr TokenId kEos = 257;
constexpr TokenId kSay = 258;
constexpr TokenId kTwo = 259;
constexpr TokenId kNan = 260;
constexpr TokenId kSlow = 261;

std::shared_ptr<Tokenizer> make_tokenizer() {
  return std::make_shared<test::PieceTokenizer>(
      test::byte_pieces({"<s>", "</s>", "<say>", "<two>", "<nan>", "<slow>"}),
      test::PieceOptions{.eos_ids = {kEos},
                         .bos_id = kBos,
                         .special_ids = {kSay, kTwo, kNan, kSlow},
                         .chat_template = "{{ bos_token }}{{ opening }}{{ messages[-1].content }}"
                                          "{% if add_generation_prompt %}<say>{% endif %}"});
}

// Says what lies between the last <two> and the next EOS, from the last <say> on. Where a guide
// forbids that, it writes ASCII and likes to close what is open.
void say_last_message(std::span<const TokenId> tokens, std::span<float> row) {
  const auto after_last = [&](TokenId marker) {
    return std::span(std::find(tokens.rbegin(), tokens.rend(), marker).base(), tokens.end());
  };
  std::span<const TokenId> script = after_last(kTwo);
  script = {script.begin(), std::ranges::find(script, kEos)};
  const std::size_t said = after_last(kSay).size();
  std::ranges::fill(row.first(127), 0);
  for (const char closer : std::string_view("\"]}")) row[closer] = 6;
  row[kEos] = 9;
  row[said < script.size() ? script[said] : kEos] = 40;
}

void next_logits(const test::Context& context, std::span<float> row) {
  std::span<const TokenId> tokens = context.tokens;
  if (tokens.size() > 1 && tokens.front() == kBos) tokens = tokens.subspan(1);
  const TokenId marker = tokens.front();
  const auto say = static_cast<std::size_t>(std::ranges::find(tokens, kSay) - tokens.begin());

  std::ranges::fill(row, -std::numeric_limits<float>::infinity());
  if (marker == kSlow) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  if (marker == kTwo) {
    row[0] = 2;
    row[1] = 1.5;
  } else if (marker == '@') {
    say_last_message(tokens, row);
  } else if (marker == '#') {
    static const test::NextLogits kFew = test::hashed_logits();
    kFew(context, row.subspan('a', 4));
    row[kEos] = std::exchange(row['d'], row[kEos]);
  } else if (marker == kNan && tokens.size() > 4) {
    row[0] = std::numeric_limits<float>::quiet_NaN();
  } else if (marker != kSlow && say < tokens.size()) {
    const std::size_t said = tokens.size() - say - 1;
    std::ranges::fill(row, 0);
    row[said < say ? tokens[said] : kEos] = 40;
  } else {
    static const test::NextLogits kHashed = test::hashed_logits();
    kHashed(context, row.subspan('a', 26));
  }
}

// Notes the last request on its way into the engine.
class Watcher {
 public:
  std::string last_params() const {
    const std::lock_guard lock(mutex_);
    return dump_json(to_json(last_));
  }

  void watch(const Request& request) {
    const std::lock_guard lock(mutex_);
    last_ = request.params;
  }

 private:
  mutable std::mutex mutex_;
  SamplingParams last_;
};

std::vector<Route> test_routes(const Watcher& watcher, test::ScriptedModel& model) {
  const auto action = [](const char* path, auto act) {
    return Route{"POST", path, [act](const HttpRequest&) {
                   act();
                   return HttpReply{"{}"};
                 }};
  };
  const auto query = [](const char* path, auto text) {
    return Route{"GET", path, [text](const HttpRequest&) { return HttpReply{text()}; }};
  };
  const auto names = [] {
    std::vector<std::string_view> list;
    for (const Parameter& parameter : parameters()) list.push_back(parameter.name);
    return dump_json(list);
  };
  return {action("/test/pause", [&model] { model.pause(); }),
          action("/test/resume", [&model] { model.resume(); }),
          action("/test/step", [&model] { model.step(); }),
          action("/test/wait_until_blocked", [&model] { model.wait_until_blocked(); }),
          query("/test/parameters", names),
          query("/test/last_params", [&watcher] { return watcher.last_params(); })};
}

void serve(std::map<std::string, std::string> arguments) {
  const auto read = [&]<typename T>(const char* name, T& value) {
    const auto argument = arguments.extract(name);
    if (argument.empty()) return;
    if constexpr (std::is_same_v<T, std::string>) {
      value = argument.mapped();
    } else {
      value = T(std::stoull(argument.mapped()));
    }
  };

  const auto tokenizer = make_tokenizer();
  ModelLimits limits{.vocab_size = tokenizer->info().size,
                     .max_seq_len = 8192,
                     .cache_tokens = 1 << 16,
                     .max_sequences = 256,
                     .max_batch_tokens = 4096};
  EngineOptions engine_options;
  ServiceOptions options{.model_name = "test/scripted"};
  HttpOptions http_options{.port = 0, .allowed_hosts = {"proxy.test"}};
  const bool has_grpc = arguments.contains("grpc_port");
  std::uint16_t grpc_port = 0;
  read("grpc_port", grpc_port);
  lmi::Options lmi_options;
  read("tgi_compat", lmi_options.tgi_compat);
  read("trtllm_defaults", lmi_options.trtllm_defaults);
  read("port", http_options.port);
  if (arguments.contains("cors_origin"))
    read("cors_origin", http_options.cors_origins.emplace_back());
  read("cache_tokens", limits.cache_tokens);
  read("max_sequences", limits.max_sequences);
  // Tests count steps, so no draft may depend on the clock or on what the model repeats.
  engine_options.fixed_draft_len = true;
  engine_options.max_draft_len = 4;
  engine_options.ngram_draft_size = 0;
  read("max_batch_size", engine_options.max_batch_size);
  read("max_queue_size", engine_options.max_queue_size);
  read("chat_template", options.chat.chat_template);
  read("special_tokens_in_messages", options.chat.special_tokens_in_messages);
  read("triton_models", options.triton_models);
  read("api_key", options.api_key);
  read("max_body_bytes", options.limits.max_body_bytes);
  read("max_total_body_bytes", options.limits.max_total_body_bytes);
  read("max_connections", options.limits.max_connections);
  read("client_timeout", options.limits.client_timeout);
  read("drain_timeout", options.limits.drain_timeout);
  const auto model =
      std::make_shared<test::SeeingModel>(limits, next_logits, test::RowLayout{'[', ']'});
  read("weights", model->format.identity);
  read("token_bytes", model->format.token_bytes);
  read("handover_key", engine_options.handover_key);
  std::string context_server;
  read("context_server", context_server);
  read("context_timeout", options.limits.context_timeout);
  read("max_handover_bytes", options.limits.max_handover_bytes);
  if (!arguments.empty()) throw std::runtime_error("unknown argument " + arguments.begin()->first);

  HttpServer http(http_options);
  Engine engine(model, tokenizer, engine_options);
  Watcher watcher;
  Service service(engine, options);
  service.on_submit([&](const Request& request) { watcher.watch(request); });
  if (!context_server.empty()) disagg::use_context_server(service, context_server);
  const auto grpc =
      has_grpc ? triton::listen_for_grpc(http.host(), grpc_port, options.limits) : nullptr;
  std::vector<Protocol> protocols = make_protocols(service, lmi_options);
  protocols.push_back({"/test/", test_routes(watcher, *model), protocols.front().error_reply});
  const auto announce = [&] {
    std::cerr << "serving at " + http.url() + (grpc ? " and gRPC at " + grpc->address() : "") +
                     "\n";
  };
  http.run(service, std::move(protocols), announce, grpc.get());
  model->resume();
}

}  // namespace
}  // namespace tokendraw::server

int main(int argc, char** argv) {
  std::map<std::string, std::string> arguments;
  for (const std::string argument : std::span(argv + 1, argv + argc)) {
    const std::size_t equals = argument.find('=');
    arguments[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  tokendraw::server::serve(std::move(arguments));
}
