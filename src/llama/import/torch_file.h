#pragma once

#include "llama/import/stored_tensor.h"

namespace tokendraw::llama {

// Finds the tensors in a file from torch.save, without running its pickle. Throws
// std::runtime_error unless it is a dictionary of tensors that all lie within the file.
void add_torch_file(const std::filesystem::path& file, StoredTensors& tensors);

}  // namespace tokendraw::llama
