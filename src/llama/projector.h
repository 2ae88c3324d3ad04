// An ImageEncoder over libmtmd, from a vision projector's GGUF file (mmproj).
#pragma once

#include <filesystem>
#include <memory>

#include "llama/weights.h"
#include "tokendraw/image_encoder.h"

namespace tokendraw::llama {

// Throws std::runtime_error.
std::unique_ptr<ImageEncoder> load_projector(const std::filesystem::path& file, Weights weights,
                                             int threads, bool uses_gpu);

}  // namespace tokendraw::llama
