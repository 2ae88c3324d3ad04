// Identifies a model's weights, so that a saved KV cache goes only to the model that made it.
#pragma once

#include <filesystem>
#include <string>

namespace tokendraw::llama {

// The SHA-256 of a GGUF file, and of the other parts if it is the first of several.
std::string weights_digest(const std::filesystem::path& file);

}  // namespace tokendraw::llama
