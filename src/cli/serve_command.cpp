#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/engine_flags.h"
#include "cli/serve_config.h"
#include "json/parse.h"
#include "server/disagg/context_client.h"
#include "server/http/http_server.h"
#include "server/http/site_guard.h"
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

// Enlarging the cache holds up every stream, so a server starts with enough for a usual load.
constexpr std::size_t kFirstCacheTokens = 16384;

struct ServeSettings {
  EngineSettings engine{.load = {.first_cache_tokens = kFirstCacheTokens}};
  server::HttpOptions http;
  server::ServiceOptions service;
  std::string context_server;
  std::optional<std::size_t> grpc_port;
  server::lmi::Options lmi;
  std::string config;
  std::string print_settings;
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

// A flag beats the variable, which beats the file.
void apply_variables(const Command& command) {
  const std::map<std::string, const char*> variables{
      {"api_key", kKeyVariable},
      {"handover_key", kHandoverKeyVariable},
      {"context_server", "TOKENDRAW_CONTEXT_SERVER"}};
  for (const Option& flag : command.flags) {
    if (!variables.contains(flag.name) || command.given.contains(flag.name)) continue;
    try {
      if (const char* text = std::getenv(variables.at(flag.name))) flag.set(text);
    } catch (const InvalidRequest& error) {
      throw InvalidRequest(variables.at(flag.name), error.problem());
    }
  }
}

void finish_settings(ServeSettings& settings, const Command& command) {
  if (!settings.config.empty()) apply_config_file(settings.config, command);
  apply_variables(command);
  const std::string& handover_key = settings.engine.engine.handover_key;
  if (handover_key.empty() && !settings.context_server.empty()) {
    throw InvalidRequest("context_server", fmt::format("needs {} too", kHandoverKeyVariable));
  }
  if (!handover_key.empty() && handover_key == settings.service.api_key) {
    throw InvalidRequest("handover_key", "must differ from the API key, which clients know");
  }

  const server::TransportLimits& limits = settings.service.limits;
  if (limits.max_body_bytes > limits.max_total_body_bytes) {
    throw InvalidRequest("max_body_bytes", "must be at most max_total_body_bytes");
  }
  settings.service.chat = settings.engine.chat;
  if (settings.service.model_name.empty() && !settings.engine.model.empty()) {
    settings.service.model_name = default_model_name(settings.engine.model);
  }
}

// Every setting as it stands after the flags, the variables and the file. Null is unset.
Json settings_json(const Command& command, bool with_keys) {
  Json settings;
  for (const Options* options : {&command.arguments, &command.flags}) {
    for (const Option& option : *options) {
      if (option.group == kConfigGroup || (option.value_name == "KEY" && !with_keys)) continue;
      const std::string text = option.get();
      const bool is_json = option.is_switch() || option.is_count();
      settings[option.name] = text.empty() ? Json() : is_json ? Json::parse(text) : Json(text);
    }
  }
  return settings;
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
  if (!settings.print_settings.empty()) {
    print(dump_json(settings_json(command, settings.print_settings == "all"), 2) + '\n');
    return 0;
  }
  if (!is_quiet()) spdlog::set_level(spdlog::level::from_str(settings.log_level));
  server::HttpServer http(settings.http);
  std::unique_ptr<server::SidePort> grpc;
  if (settings.grpc_port) {
    grpc = server::triton::listen_for_grpc(
        http.host(), static_cast<std::uint16_t>(*settings.grpc_port), settings.service.limits);
  }
  if (!http.is_on_loopback() && settings.service.api_key.empty()) {
    spdlog::warn("anyone who can reach {} may use this server; set {}", http.url(), kKeyVariable);
  }
  if (std::ranges::count(settings.http.cors_origins, "*") > 0 && settings.service.api_key.empty()) {
    spdlog::warn("any web page that you open may use this server; set {}", kKeyVariable);
  }

  const StartedEngine started = start_with_progress(settings.engine);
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
  http.run(service, server::make_protocols(service, settings.lmi), announce, grpc.get());
  return 0;
}

std::string checked_host(const char* field, const std::string& host) {
  if (host.empty()) throw InvalidRequest(field, "is empty; 0.0.0.0 is every address");
  return host;
}

// Each use adds its items to the list.
Option list_option(const char* name, std::vector<std::string>* list, const char* value_name,
                   const char* help, TextCheck check = nullptr) {
  const auto add = [=](const std::string& text) {
    for (const auto part : std::views::split(text, ',')) {
      std::string item(part.begin(), part.end());
      std::erase(item, ' ');
      if (!item.empty()) list->push_back(check ? check(name, item) : item);
    }
  };
  return {name,  value_name, help, add, [=] { return fmt::to_string(fmt::join(*list, ",")); },
          "none"};
}

Options serve_flags(ServeSettings& settings) {
  constexpr std::size_t kDay = 86400;
  constexpr CountRange kTotalBytes{1, std::size_t{1} << 40};
  server::ServiceOptions& service = settings.service;
  server::TransportLimits& limits = service.limits;
  const auto set_config = [&settings](const std::string& text) {
    if (text.empty() || !settings.config.empty()) throw InvalidRequest("config", "name one file");
    settings.config = text;
  };
  Options flags;
  // clang-format off
  add_group(flags, "SERVER", {
      with_check(text_option("host", &settings.http.host, "ADDRESS", "Where to listen"), checked_host),
      count_option("port", &settings.http.port, {0, 65535}, "The HTTP port; 0 takes a free one"),
      count_option("grpc_port", &settings.grpc_port, {0, 65535},
          "A port for Triton's gRPC; 0 takes a free one", "none"),
      text_option("served_model_name", &service.model_name, "NAME",
          "The name that clients see", "MODEL, or a file's own name"),
      choice_option("triton_models", &service.triton_models, {"inflight", "gpt", "llmapi"},
          "Which of TensorRT-LLM's model sets Triton's routes show"),
      switch_option("tgi_compat", &settings.lmi.tgi_compat,
          "LMI's replies take Text Generation Inference's shapes"),
      choice_option("lmi_defaults", &settings.lmi.trtllm_defaults, {"standard", "trtllm"},
          "With trtllm, do_sample brings temperature 0.8, top-k 5, top-p 0.85"),
      with_check(text_option("api_key", &service.api_key, "KEY",
          "The key that clients must send; better, set TOKENDRAW_API_KEY", "none"), checked_key),
      list_option("allowed_hosts", &settings.http.allowed_hosts, "NAME,...",
          "Further names of this server, such as a proxy's"),
      list_option("cors_origins", &settings.http.cors_origins, "ORIGIN,...",
          "Web pages that may use this server, such as http://localhost:3000; * is all", server::checked_origin),
      choice_option("log_level", &settings.log_level, {"debug", "info", "warning", "error"},
          "debug logs each reply's route and status"),
  });
  add_group(flags, kConfigGroup, {
      {"config", "FILE", "A YAML file of the other settings; flags win", set_config},
      {"extra_llm_api_options", "FILE", "trtllm-serve's name for --config", set_config},
      choice_option("print_settings", &settings.print_settings, {"public", "all"},
          "Prints the settings as JSON and exits, loading no model; all includes the secret keys"),
  });
  add_engine_flags(flags, settings.engine, /*for_server=*/true);
  add_group(flags, "LIMITS OF THE SERVER", {
      count_option("max_connections", &limits.max_connections, {1, 1 << 30},
          "The most open connections; more get 503"),
      count_option("max_body_bytes", &limits.max_body_bytes, {1, 1 << 30}, "The longest request body"),
      count_option("max_total_body_bytes", &limits.max_total_body_bytes, kTotalBytes,
          "The most bytes of large bodies held at once"),
      count_option("client_timeout", &limits.client_timeout, {1, kDay},
          "Seconds to wait for a client to send or to read"),
      count_option("drain_timeout", &limits.drain_timeout, {0, kDay},
          "Seconds that requests get to finish after SIGTERM"),
  });
  add_group(flags, "DISAGGREGATED SERVING", {
      with_check(text_option("context_server", &settings.context_server, "URL",
          "A server that prefills every prompt for this one", "none"), server::disagg::checked_context_url),
      count_option("context_timeout", &limits.context_timeout, {1, kDay},
          "Seconds that it gets for one prompt"),
      count_option("max_handover_bytes", &limits.max_handover_bytes, kTotalBytes,
          "The most bytes of hand-overs held at once"),
  });
  // clang-format on
  Option& handover_key = flag_named(flags, "handover_key");
  handover_key = with_check(handover_key, checked_handover_key);
  return flags;
}

}  // namespace

Command serve_command() {
  const auto settings = std::make_shared<ServeSettings>();
  return {
      .name = "serve",
      .summary = "Serve a model over HTTP, with a playground",
      .examples = kServeExamples,
      .arguments = {model_argument(settings->engine)},
      .flags = serve_flags(*settings),
      .run = [settings](const Command& parsed) { return run_serve(*settings, parsed); },
  };
}

}  // namespace tokendraw::cli
