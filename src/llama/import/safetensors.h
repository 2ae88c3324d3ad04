// Finds the tensors in a .safetensors file, without reading their values.
#pragma once

#include "llama/import/stored_tensor.h"

namespace tokendraw::llama {

// Reads the header, and throws std::runtime_error unless it describes the file exactly.
void add_safetensors(const std::filesystem::path& file, StoredTensors& tensors);

}  // namespace tokendraw::llama
