#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tokendraw/model.h"
#include "tokendraw/params.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

// Told of a download or an import as it goes, in bytes.
using Progress =
    std::function<void(std::string_view task, std::uint64_t done, std::uint64_t total)>;

// A 0 leaves the choice to the loader.
struct LoadOptions {
  std::string dtype;        // The weights' type; empty or "auto" keeps a checkpoint's width.
  std::string cache_dtype;  // f32 or f16; empty is f32 for f32 weights, else f16.
  std::size_t threads = 0;  // For the forward pass.
  std::size_t max_seq_len = 0;
  std::size_t cache_tokens = 0;
  std::size_t max_batch_tokens = 0;
  Progress progress;
  std::size_t first_cache_tokens = 0;  // Made at once; the rest of the cache comes as it is needed.
  std::optional<std::size_t> gpu_layers;  // Unset is all of them, if libllama has a GPU.
};

struct LoadedModel {
  std::shared_ptr<Model> model;
  std::shared_ptr<const Tokenizer> tokenizer;
  SamplingParams generation_config;  // The sampling values of generation_config.json.
  std::string summary;  // For a log: the types, the device, the context and what limits it.
};

// `name` is a GGUF file, a checkpoint folder, a Hugging Face name or NAME:FILE.gguf. Throws
// std::runtime_error, which names the cause.
LoadedModel load_model(const std::string& name, const LoadOptions& options = {});

}  // namespace tokendraw
