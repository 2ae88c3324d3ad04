#include "cli/engine_flags.h"

#include <algorithm>
#include <filesystem>

#include "chat/option_checks.h"
#include "cli/console.h"
#include "cli/input.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {

Option model_argument(EngineSettings& settings) {
  return text_option("model", &settings.model, "MODEL",
                     "A Hugging Face name or URL, NAME:Q4_K_M, a checkpoint folder or a GGUF file");
}

Option& flag_named(Options& flags, std::string_view name) {
  return *std::ranges::find(flags, name, &Option::name);
}

void add_engine_flags(Options& flags, EngineSettings& settings, bool for_server) {
  std::ranges::move(option_table(settings, for_server), std::back_inserter(flags));
  Option& chat_template = flag_named(flags, "chat_template");
  chat_template = with_check(chat_template, [](const char* name, const std::string& text) {
    std::string source = text_or_file(name, text, "{");
    if (source.empty()) throw InvalidRequest(name, "is empty");
    return source;
  });
  chat::add_option_checks(flags, settings.chat);
  Option& variables = flag_named(flags, "chat_template_kwargs");
  variables = with_check(variables, [](const char* name, const std::string& text) {
    return text_or_file(name, text, "{");
  });
}

std::string default_model_name(const std::string& model) {
  std::error_code error;
  const auto path = std::filesystem::absolute(model).lexically_normal();
  if (!std::filesystem::exists(path, error)) return model;
  return (path.has_filename() ? path : path.parent_path()).filename();
}

StartedEngine start_with_progress(EngineSettings settings) {
  if (settings.model.empty()) {
    throw InvalidRequest("MODEL", "is missing; try HuggingFaceTB/SmolLM2-135M-Instruct");
  }
  settings.load.progress = show_bytes_progress;
  settings.load.notice = note;
  StartedEngine started = start_engine(settings);
  clear_progress();
  return started;
}

}  // namespace tokendraw::cli
