#pragma once

#include <ggml.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "llama/import/architecture.h"

namespace tokendraw::llama {

struct WeightType {
  std::string_view name;
  ggml_type matrices;
  ggml_type narrow_matrices;  // For rows that are no multiple of the block of `matrices`.
  ggml_type embeddings;       // And the output layer: both suffer most from rounding.
  std::uint32_t file_type;    // The llama_ftype.
};

// Throws on an unknown name.
const WeightType& weight_type(std::string_view name);

inline bool is_automatic(std::string_view dtype) { return dtype.empty() || dtype == "auto"; }

// The type for matched tensors under "auto", which reads them all. A 16-bit checkpoint stays in 16
// bits. ggml rounds the activations to the weights' type, and with bf16's 8 bits a seed's tokens
// often depend on the batch, so it gets f16 if its weights fit that.
const WeightType& automatic_type(const Architecture& architecture);

// Takes the file's next bytes, and its whole size.
using ByteSink = std::function<void(std::span<const char> bytes, std::uint64_t total)>;

// Converts matched tensors a slab at a time. Throws if a weight is not finite in its new type.
void write_gguf(Architecture& architecture, const WeightType& type, const ByteSink& sink);

}  // namespace tokendraw::llama
