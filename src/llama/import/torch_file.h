// Finds the tensors in a file from torch.save, without running its pickle.
#pragma once

#include "llama/import/stored_tensor.h"

namespace tokendraw::llama {

// Throws std::runtime_error unless the file is a dictionary of tensors that all lie within it.
void add_torch_file(const std::filesystem::path& file, StoredTensors& tensors);

}  // namespace tokendraw::llama
