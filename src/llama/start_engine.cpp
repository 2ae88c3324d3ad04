// Apart from load.cpp, so that tests can link it to a load_model() of their own.

#include <utility>

#include "tokendraw/load.h"

namespace tokendraw {

StartedEngine start_engine(const EngineSettings& settings) {
  LoadedModel target = load_model(settings.model, settings.load);
  EngineOptions options = settings.engine;
  if (!settings.enable_prefix_caching) options.prefix_reuse = PrefixReuse::off;
  if (!settings.draft_model.empty()) {
    LoadOptions load = settings.load;
    load.dtype = settings.draft_dtype;
    load.revision = settings.draft_revision;
    load.mmproj = "none";
    LoadedModel draft = load_model(settings.draft_model, load);
    options.draft_model = std::move(draft.model);
    options.draft_tokenizer = std::move(draft.tokenizer);
  }
  StartedEngine started{std::make_unique<Engine>(target.model, target.tokenizer, options),
                        target.tokenizer, target.summary};
  const bool is_used = settings.generation_config == GenerationConfig::automatic;
  (is_used ? started.generation_config : started.unused_generation_config) =
      std::move(target.generation_config);
  return started;
}

}  // namespace tokendraw
