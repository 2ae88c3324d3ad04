#pragma once

#include <llama.h>

#include <filesystem>
#include <memory>

#include "tokendraw/load.h"

namespace tokendraw::llama {

using Weights = std::shared_ptr<llama_model>;

// `file` is where the weights came from.
std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const LoadOptions& options);

}  // namespace tokendraw::llama
