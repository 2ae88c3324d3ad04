// The last step of an import: converts the tensors and streams out the GGUF file.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "llama/import/architecture.h"
#include "llama/import/weight_type.h"

namespace tokendraw::llama {

// Takes the file's next bytes, and its whole size.
using ByteSink = std::function<void(std::span<const char> bytes, std::uint64_t total)>;

// Converts matched tensors a slab at a time. Throws if a weight is not finite in its new type.
void write_gguf(Architecture& architecture, const WeightType& type, const ByteSink& sink);

}  // namespace tokendraw::llama
