#pragma once

#include <filesystem>
#include <string>

#include "tokendraw/load.h"

namespace tokendraw::llama {

struct ModelFiles {
  std::filesystem::path model;
  std::filesystem::path projector;  // Empty if it has none.
};

// The GGUF files that load_model()'s `name` stands for, downloaded and imported if need be.
ModelFiles locate_gguf(const std::string& name, const LoadOptions& options);

}  // namespace tokendraw::llama
