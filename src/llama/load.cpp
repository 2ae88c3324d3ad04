#include "tokendraw/load.h"

#include "llama/gguf/keys.h"
#include "llama/llama_model.h"
#include "llama/llama_tokenizer.h"
#include "llama/locate.h"
#include "llama/projector.h"
#include "llama/runtime.h"

namespace tokendraw {
namespace {

// A projector that was only found beside the model may be another's, and the model runs without it.
std::unique_ptr<ImageEncoder> load_encoder(const std::filesystem::path& file,
                                           const llama::Weights& weights,
                                           const llama::ContextPlan& plan,
                                           const LoadOptions& options) try {
  if (file.empty()) return nullptr;
  return llama::load_projector(file, weights, plan.params.n_threads_batch,
                               llama::layers_on_gpu(weights.get(), options) > 0);
} catch (const std::runtime_error& error) {
  if (!options.mmproj.empty()) throw;
  if (options.notice) options.notice(std::string(error.what()) + "; images will be refused");
  return nullptr;
}

LoadedModel load(const std::string& name, const LoadOptions& options) {
  const auto [file, projector] = llama::locate_gguf(name, options);
  llama::start_runtime(options.notice);
  llama::Guard guard;
  const std::string failure = "cannot load " + (file == name ? "it" : file.string());
  const llama::Metadata metadata(gguf_init_from_file(file.c_str(), {.no_alloc = true}));
  if (metadata.get() == nullptr) throw guard.error(failure + " as GGUF");
  const llama::Weights weights = llama::load_weights(file, metadata, options);
  if (!weights) throw guard.error(failure);
  llama::ContextPlan plan =
      llama::plan_context(weights.get(), llama::rope_factors(metadata, options), options);
  llama::read_yarn_ramp(metadata, plan.params);
  std::unique_ptr<ImageEncoder> encoder = load_encoder(projector, weights, plan, options);
  if (encoder) plan.summary += "; images through " + projector.filename().string();
  return {llama::make_model(weights, file, plan, std::move(encoder)),
          llama::make_tokenizer(metadata, weights), llama::read_sampling(metadata), plan.summary};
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
