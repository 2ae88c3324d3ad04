// From a model's name to its GGUF files, downloaded and imported if need be.
#pragma once

#include <filesystem>
#include <string>

#include "tokendraw/load.h"

namespace tokendraw::llama {

struct ModelFiles {
  std::filesystem::path model;
  std::filesystem::path projector;  // Empty if it has none.
};

// `name` is as for load_model().
ModelFiles locate_gguf(const std::string& name, const LoadOptions& options);

}  // namespace tokendraw::llama
