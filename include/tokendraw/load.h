// From a model's name to a Model over llama.cpp, or all the way to a running Engine.
//
//   const StartedEngine started = start_engine(
//       {.model = "OWNER/LARGE", .load = {.dtype = "q8_0"}, .draft_model = "OWNER/SMALL"});
//   const Output output = started.engine->submit({.prompt = "Once"}).wait();
//
// Each option here has a row in src/options/table.cpp, which makes it a flag, a YAML key and a
// Python keyword.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tokendraw/chat_settings.h"
#include "tokendraw/engine.h"

namespace tokendraw {

/// Told of a download or an import as it goes, in bytes.
using Progress =
    std::function<void(std::string_view task, std::uint64_t done, std::uint64_t total)>;

/// Told one line that a user should read, such as which of a repository's files was chosen.
using Notice = std::function<void(std::string_view line)>;

/// A 0 or an empty text leaves the choice to the loader.
struct LoadOptions {
  /// The type that a checkpoint's weights are imported as, such as "q8_0". Empty or "auto" keeps
  /// their width.
  std::string dtype;

  /// The KV cache's type, "f32" or "f16". Empty is f32 for f32 weights, else f16.
  std::string cache_dtype;

  /// Threads for the forward pass. 0 is one for each physical core that the process may use.
  std::size_t threads = 0;

  /// The most tokens in a sequence, prompt included. 0 is the model's context length.
  std::size_t max_seq_len = 0;

  /// The most tokens in the KV cache, over all sequences. 0 goes by the model and the memory.
  std::size_t cache_tokens = 0;

  /// The most tokens in one forward pass; 0 is 512. The option is `max_num_tokens`.
  std::size_t max_batch_tokens = 0;

  /// Hears of downloads and imports.
  Progress progress;

  /// The KV cache's size at the start, and at least 512. It doubles as it fills.
  std::size_t first_cache_tokens = 0;

  /// Layers on the GPU, counted as llama.cpp does. Unset is all of them, if libllama has a GPU.
  std::optional<std::size_t> gpu_layers;

  /// The branch, tag or commit of a model on the hub. Empty is main.
  std::string revision;

  /// Hears of choices that the loader makes, and of waits for the hub.
  Notice notice;

  /// The GGUF file of the projector that reads images, or "none". Empty is the model's own.
  std::string mmproj;
};

struct LoadedModel {
  std::shared_ptr<Model> model;
  std::shared_ptr<const Tokenizer> tokenizer;
  SamplingParams generation_config;  ///< The sampling values of generation_config.json.
  std::string summary;  ///< For a log: the types, the device, the context and what limits it.
};

/// `name` is a GGUF file, a folder, or a model on the hub: OWNER/MODEL, OWNER/MODEL:Q4_K_M,
/// OWNER/MODEL:FILE.gguf or its URL. Throws std::runtime_error, which names the cause.
LoadedModel load_model(const std::string& name, const LoadOptions& options = {});

/// Whether a model's generation_config.json fills the parameters that a request leaves unset.
enum class GenerationConfig { automatic, none };

/// Which model to run, and how.
struct EngineSettings {
  /// A name, as load_model() takes it.
  std::string model;

  /// For the model, and but for `dtype`, `revision` and `mmproj`, for the draft model too.
  LoadOptions load;

  /// For the engine. start_engine() fills in the draft model that is named below.
  EngineOptions engine;

  /// The name of a smaller model with the same vocabulary, to draft tokens. Empty is none.
  std::string draft_model;

  /// The `dtype` of the draft model.
  std::string draft_dtype;

  /// For the caller's ChatRequestBuilder.
  ChatSettings chat;

  /// With `automatic`, StartedEngine::generation_config holds the model's sampling values.
  GenerationConfig generation_config = GenerationConfig::none;

  /// False is PrefixReuse::off, whatever `engine.prefix_reuse` says.
  bool enable_prefix_caching = true;

  /// The `revision` of the draft model.
  std::string draft_revision;
};

struct StartedEngine {
  std::unique_ptr<Engine> engine;
  std::shared_ptr<const Tokenizer> tokenizer;  ///< The engine's. It may outlive the engine.
  std::string summary;                         ///< As LoadedModel's.
  SamplingParams generation_config;  ///< For the caller to put under each request's parameters.
  SamplingParams unused_generation_config;  ///< The model's values, if they are not to be used.
};

/// Loads the model and its draft model, if it has one, and starts an engine on them. Throws what
/// load_model() and Engine's constructor throw.
StartedEngine start_engine(const EngineSettings& settings);

}  // namespace tokendraw
