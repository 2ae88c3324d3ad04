// Loads a GGUF file's weights into libllama, with the options that are fixed from then on: the
// layers on a GPU, and LongRoPE's factors.
#pragma once

#include <llama.h>

#include <filesystem>
#include <memory>

#include "llama/gguf/metadata.h"
#include "tokendraw/load.h"

namespace tokendraw::llama {

using Weights = std::shared_ptr<llama_model>;

// A model with LongRoPE has two sets, and max_seq_len alone chooses between them.
enum class RopeFactors { fixed, short_context, long_context };
RopeFactors rope_factors(const Metadata& metadata, const LoadOptions& options);

// Null if libllama refuses the file. Throws std::runtime_error for an option that it cannot meet.
Weights load_weights(const std::filesystem::path& file, const Metadata& metadata,
                     const LoadOptions& options);

// How many of the model's layers that puts on a GPU.
std::size_t layers_on_gpu(const llama_model* model, const LoadOptions& options);

}  // namespace tokendraw::llama
