#include "tokendraw/load.h"

#include "llama/gguf/keys.h"
#include "llama/llama_model.h"
#include "llama/llama_tokenizer.h"
#include "llama/locate.h"
#include "llama/runtime.h"

namespace tokendraw {
namespace {

LoadedModel load(const std::string& name, const LoadOptions& options) {
  const std::filesystem::path file = llama::locate_gguf(name, options);
  llama::start_runtime();
  llama::Guard guard;
  const std::string failure = "cannot load " + (file == name ? "it" : file.string());
  const llama::Metadata metadata(gguf_init_from_file(file.c_str(), {.no_alloc = true}));
  if (metadata.get() == nullptr) throw guard.error(failure + " as GGUF");
  const llama::Weights weights = llama::load_weights(file, metadata, options);
  if (!weights) throw guard.error(failure);
  llama::ContextPlan plan =
      llama::plan_context(weights.get(), llama::rope_factors(metadata, options), options);
  llama::read_yarn_ramp(metadata, plan.params);
  return {llama::make_model(weights, file, plan), llama::make_tokenizer(metadata, weights),
          llama::read_sampling(metadata), plan.summary};
}

}  // namespace

LoadedModel load_model(const std::string& name, const LoadOptions& options) {
  try {
    return load(name, options);
  } catch (const std::exception& error) {
    const std::string cause = error.what();
    // The hub's errors name the model already.
    const std::string model = name.substr(0, name.find(':'));
    const bool is_named = cause.starts_with(model + ":") || cause.starts_with(model + "/");
    throw std::runtime_error(is_named ? cause : name + ": " + cause);
  }
}

}  // namespace tokendraw
