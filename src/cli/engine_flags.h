#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "tokendraw/engine.h"
#include "tokendraw/load.h"

namespace tokendraw::cli {

// Which model to run, and how: the same for every command that runs one.
struct EngineSettings {
  std::string model;
  LoadOptions load;
  EngineOptions engine;
  std::string draft_model;
  std::string draft_dtype;
  std::string chat_template;  // Jinja source; empty for the model's own.
  std::string generation_config = "none";
  bool enable_prefix_caching = true;
};

// These write to `settings`, which must outlive them.
Flag model_argument(EngineSettings& settings);
Flag generation_config_flag(EngineSettings& settings);
std::vector<Flag> engine_flags(EngineSettings& settings);  // That last flag too.

// Loads the model with progress on stderr. Its generation_config is empty unless it is to count,
// and is otherwise in `unused`.
LoadedModel load_chosen_model(const EngineSettings& settings, SamplingParams* unused = nullptr);

struct StartedEngine {
  std::unique_ptr<Engine> engine;
  SamplingParams generation_config;  // Empty unless it is to count.
  std::string summary;
  SamplingParams unused_generation_config;
};

StartedEngine start_engine(const EngineSettings& settings);

}  // namespace tokendraw::cli
