#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/explanation_table.h"
#include "cli/param_flags.h"
#include "cli/request_maker.h"
#include "json/output_json.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

struct ExplainSettings {
  EngineSettings engine;
  SamplingParams params;
  bool json = false;
};

Explanation explain_flags(const ExplainSettings& settings) {
  if (settings.engine.model.empty()) {
    if (settings.engine.generation_config == GenerationConfig::automatic) {
      throw InvalidRequest("generation_config", "auto needs a MODEL");
    }
    return explain(param_sources(settings.params, {}));
  }
  settings.params.over({.temperature = 1}).validate();  // Before a download.
  const StartedEngine started = start_with_progress(settings.engine);
  return explain(param_sources(settings.params, started.generation_config),
                 started.engine->limits().vocab_size);
}

}  // namespace

Command explain_command() {
  const auto settings = std::make_shared<ExplainSettings>();
  Command command{
      .name = "explain",
      .summary = "Show the strategy that these parameters choose, and each value's source",
      .examples =
          "  tokendraw explain --top-k 40 --temperature 0\n"
          "  tokendraw explain MODEL --generation-config auto --top-p 0.9 --json",
      .arguments = {model_argument(settings->engine)},
      .run =
          [settings](const Command&) {
            const Explanation explanation = explain_flags(*settings);
            print(settings->json ? dump_json(to_json(explanation)) + '\n'
                                 : explanation_table(explanation));
            return 0;
          },
  };
  Options table = option_table(settings->engine);
  add_group(command.flags, "OPTIONS",
            {switch_option("json", &settings->json, "Prints JSON"),
             flag_named(table, "generation_config")});
  add_param_flags(command.flags, settings->params);
  return command;
}

}  // namespace tokendraw::cli
