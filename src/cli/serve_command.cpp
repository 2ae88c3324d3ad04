#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/engine_flags.h"
#include "cli/serve_config.h"
#include "server/disagg/context_client.h"
#include "server/http/http_server.h"
#include "server/protocols.h"
#include "server/triton/grpc/grpc_port.h"
#include "tokendraw/error.h"
#include "tokendraw/param_table.h"

namespace tokendraw::cli {
namespace {

constexpr const char* kServeExamples =
    R"(  tokendraw serve HuggingFaceTB/SmolLM2-135M-Instruct
  tokendraw serve MODEL --port 9000 --dtype q8_0 --max-seq-len 4096
  TOKENDRAW_API_KEY=KEY tokendraw serve MODEL --host 0.0.0.0 --config server.yaml)";

constexpr const char* kKeyVariable = "TOKENDRAW_API_KEY";
constexpr const char* kHandoverKeyVariable = "TOKENDRAW_HANDOVER_KEY";
constexpr const char* kContextServerVariable = "TOKENDRAW_CONTEXT_SERVER";

// Enlarging the cache holds up every stream, so a server starts with enough for a usual load.
constexpr std::size_t kFirstCacheTokens = 16384;

struct ServeSettings {
  EngineSettings engine{.load = {.first_cache_tokens = kFirstCacheTokens}};
  server::HttpOptions http;
  server::ServiceOptions service;
  std::string context_server;
  std::size_t port = http.port;
  std::optional<std::size_t> grpc_port;
  std::size_t client_timeout = service.limits.client_timeout.count();
  std::size_t drain_timeout = service.limits.drain_timeout.count();
  std::size_t context_timeout = service.limits.context_timeout.count();
  bool tgi_compat = false;
  std::string lmi_defaults = "standard";
  std::string config;
  std::string log_level = "info";
};

// An empty key is refused, or a shell variable that was never set would leave the server open.
std::string checked_key(const char* field, const std::string& key) {
  if (key.empty() || std::ranges::any_of(key, [](char c) { return c <= ' ' || c > '~'; })) {
    throw InvalidRequest(field, "must be one or more ASCII characters, without spaces");
  }
  return key;
}

std::string checked_handover_key(const char* field, const std::string& key) {
  if (key.size() >= kMinHandoverKeyBytes) return checked_key(field, key);
  throw InvalidRequest(field,
                       fmt::format("must have at least {} characters; try `openssl rand -hex 32`",
                                   kMinHandoverKeyBytes));
}

// A file or folder is served under its own name, so that clients do not see where it lies.
std::string default_model_name(const std::string& model) {
  std::error_code error;
  const auto path = std::filesystem::absolute(model).lexically_normal();
  if (!std::filesystem::exists(path, error)) return model;
  return (path.has_filename() ? path : path.parent_path()).filename();
}

// A flag beats the variable, which beats the file.
void apply_variables(ServeSettings& settings, const Command& command) {
  const auto apply = [&](const char* flag, const char* variable, std::string& target,
                         auto checked) {
    const char* text = std::getenv(variable);
    if (text && !std::ranges::find(command.flags, flag, &Flag::name)->given) {
      target = checked(variable, text);
    }
  };
  apply("api_key", kKeyVariable, settings.service.api_key, checked_key);
  apply("handover_key", kHandoverKeyVariable, settings.engine.engine.handover_key,
        checked_handover_key);
  apply("context_server", kContextServerVariable, settings.context_server,
        server::disagg::checked_context_url);
}

void finish_settings(ServeSettings& settings, const Command& command) {
  if (!settings.config.empty()) apply_config_file(settings.config, command);
  apply_variables(settings, command);
  const std::string& handover_key = settings.engine.engine.handover_key;
  if (handover_key.empty() && !settings.context_server.empty()) {
    throw InvalidRequest("context_server", fmt::format("needs {} too", kHandoverKeyVariable));
  }
  if (!handover_key.empty() && handover_key == settings.service.api_key) {
    throw InvalidRequest("handover_key", "must differ from the API key, which clients know");
  }

  server::TransportLimits& limits = settings.service.limits;
  if (limits.max_body_bytes > limits.max_total_body_bytes) {
    throw InvalidRequest("max_body_bytes", "must be at most max_total_body_bytes");
  }
  limits.client_timeout = std::chrono::seconds(settings.client_timeout);
  limits.drain_timeout = std::chrono::seconds(settings.drain_timeout);
  limits.context_timeout = std::chrono::seconds(settings.context_timeout);
  settings.http.port = static_cast<std::uint16_t>(settings.port);
  settings.service.chat_template = settings.engine.chat_template;
  if (settings.service.model_name.empty() && !settings.engine.model.empty()) {
    settings.service.model_name = default_model_name(settings.engine.model);
  }
}

void describe(const StartedEngine& started) {
  if (!started.summary.empty()) spdlog::info("{}", started.summary);
  std::string unused;
  for (const Parameter& parameter : parameters()) {
    if (!parameter.is_set(started.unused_generation_config)) continue;
    unused += fmt::format("{}{} {}", unused.empty() ? "" : ", ", parameter.name,
                          parameter.value_text(started.unused_generation_config));
  }
  if (unused.empty()) return;
  spdlog::info("generation_config.json is not used ({}); --generation-config auto applies it",
               unused);
}

int run_serve(ServeSettings& settings, const Command& command) {
  finish_settings(settings, command);
  spdlog::set_level(spdlog::level::from_str(settings.log_level));
  server::HttpServer http(settings.http);
  std::unique_ptr<server::SidePort> grpc;
  if (settings.grpc_port) {
    grpc = server::triton::listen_for_grpc(
        http.host(), static_cast<std::uint16_t>(*settings.grpc_port), settings.service.limits);
  }
  if (!http.is_on_loopback() && settings.service.api_key.empty()) {
    spdlog::warn("anyone who can reach {} may use this server; set {}", http.url(), kKeyVariable);
  }

  const StartedEngine started = start_engine(settings.engine);
  describe(started);
  settings.service.generation_config = started.generation_config;
  server::Service service(*started.engine, settings.service);
  if (!settings.context_server.empty()) {
    server::disagg::use_context_server(service, settings.context_server);
    spdlog::info("prompts are read by {}", settings.context_server);
  }
  const auto announce = [&] {
    note(fmt::format(
        "serving {0} at {1}\n  playground  {1}/\n  OpenAI API  {1}/v1\n  Triton      {1}/v2{2}\n"
        "  LMI         {1}/invocations",
        service.model_name(), http.url(), grpc ? ", and gRPC at " + grpc->address() : ""));
  };
  const server::lmi::Options lmi{.tgi_compat = settings.tgi_compat,
                                 .trtllm_defaults = settings.lmi_defaults == "trtllm"};
  http.run(service, server::make_protocols(service, lmi), announce, grpc.get());
  return 0;
}

std::vector<Flag> server_flags(ServeSettings& settings) {
  const auto set_host = [&settings](const std::string& text) {
    if (text.empty()) throw InvalidRequest("host", "is empty; 0.0.0.0 is every address");
    settings.http.host = text;
  };
  const auto set_key = [&settings](const std::string& text) {
    settings.service.api_key = checked_key("api_key", text);
  };
  const auto add_hosts = [&settings](const std::string& text) {
    for (const auto name : std::views::split(text, ',')) {
      if (!name.empty()) settings.http.allowed_hosts.emplace_back(name.begin(), name.end());
    }
  };
  const auto set_config = [&settings](const std::string& text) {
    if (text.empty() || !settings.config.empty()) throw InvalidRequest("config", "name one file");
    settings.config = text;
  };
  return {
      {"host", "ADDRESS", "Where to listen (default: 127.0.0.1)", set_host},
      count_flag("port", "The HTTP port; 0 takes a free one", settings.port, 0, 65535),
      unset_count_flag("grpc_port", "A port for Triton's gRPC; 0 takes a free one (default: none)",
                       65535, [&settings](std::size_t port) { settings.grpc_port = port; }),
      text_flag("served_model_name", "NAME", "The name that clients see (default: MODEL)",
                settings.service.model_name),
      switch_flag("tgi_compat", "LMI's replies take Text Generation Inference's shapes",
                  settings.tgi_compat),
      choice_flag("lmi_defaults", {"standard", "trtllm"},
                  "With trtllm, do_sample brings temperature 0.8, top-k 5, top-p 0.85",
                  settings.lmi_defaults),
      {"api_key", "KEY", "The key that clients must send; better, set TOKENDRAW_API_KEY", set_key},
      {"allowed_hosts", "NAME,...", "Further names of this server, such as a proxy's", add_hosts},
      {"config", "FILE", "A YAML file of these settings; flags win", set_config},
      {"extra_llm_api_options", "FILE", "trtllm-serve's name for --config", set_config},
      choice_flag("log_level", {"debug", "info", "warning", "error"},
                  "debug logs each reply's route and status (default: info)", settings.log_level),
  };
}

std::vector<Flag> handover_flags(ServeSettings& settings) {
  const auto set_key = [&settings](const std::string& text) {
    settings.engine.engine.handover_key = checked_handover_key("handover_key", text);
  };
  const auto set_server = [&settings](const std::string& text) {
    settings.context_server = server::disagg::checked_context_url("context_server", text);
  };
  return {
      {"handover_key", "KEY", "Turns it on; better, set TOKENDRAW_HANDOVER_KEY", set_key},
      {"context_server", "URL", "A server that reads every prompt for this one", set_server},
      count_flag("context_timeout", "Seconds that it gets to read one", settings.context_timeout, 1,
                 86400),
      count_flag("max_handover_bytes", "The most bytes of hand-overs held at once",
                 settings.service.limits.max_handover_bytes, 1, std::size_t{1} << 40),
  };
}

std::vector<Flag> limit_flags(ServeSettings& settings) {
  server::TransportLimits& limits = settings.service.limits;
  return {
      count_flag("max_queue_size", "The most requests that wait; more get 429",
                 settings.engine.engine.max_queue_size, 0),
      count_flag("max_connections", "The most open connections; more get 503",
                 limits.max_connections),
      count_flag("max_body_bytes", "The longest request body", limits.max_body_bytes),
      count_flag("max_total_body_bytes", "The most bytes of large bodies held at once",
                 limits.max_total_body_bytes, 1, std::size_t{1} << 40),
      count_flag("client_timeout", "Seconds to wait for a client to send or to read",
                 settings.client_timeout, 1, 86400),
      count_flag("drain_timeout", "Seconds that requests get to finish after SIGTERM",
                 settings.drain_timeout, 0, 86400),
  };
}

}  // namespace

Command serve_command() {
  const auto settings = std::make_shared<ServeSettings>();
  Command command{
      .name = "serve",
      .summary = "Serve a model over HTTP, with a playground",
      .examples = kServeExamples,
      .arguments = {model_argument(settings->engine)},
      .run = [settings](const Command& parsed) { return run_serve(*settings, parsed); },
  };
  command.add("SERVER", server_flags(*settings));
  command.add("LIMITS", limit_flags(*settings));
  command.add("DISAGGREGATED SERVING", handover_flags(*settings));
  command.add("MODEL AND ENGINE", engine_flags(settings->engine));
  return command;
}

}  // namespace tokendraw::cli
