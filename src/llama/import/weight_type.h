// What an import's `dtype` means: the ggml type that each kind of tensor is stored in.
#pragma once

#include <ggml.h>

#include <cstdint>
#include <string_view>

#include "llama/import/architecture.h"

namespace tokendraw::llama {

inline constexpr float kMaxHalf = 65504;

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

// The type that `dtype` gives matched tensors, which may read them all. Under "auto" a 16-bit
// checkpoint stays in 16 bits. ggml rounds a matrix's input to the matrix's type, and with bf16's 8
// bits a seed's tokens often depend on the batch, so it gets f16 if its weights fit that. Under
// f16, the matrices whose input could overflow are marked to stay in f32.
const WeightType& choose_type(Architecture& model, std::string_view dtype);

}  // namespace tokendraw::llama
