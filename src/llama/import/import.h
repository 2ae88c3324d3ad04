// Converts a Hugging Face checkpoint to a GGUF file, once, with no Python:
//
//   config.json      -> architecture.h   -+
//   the weights      -> checkpoint.h     -+-> gguf_writer.h -> a file in the cache
//   tokenizer*.json  -> tokenizer_json.h -+
#pragma once

#include <filesystem>

#include "llama/import/checkpoint.h"
#include "llama/import/gguf_writer.h"
#include "tokendraw/load.h"

namespace tokendraw::llama {

// All of a checkpoint but its weights. Throws std::runtime_error on what we cannot reproduce.
Architecture read_settings(const Checkpoint& checkpoint);

enum class Imported { language_model, vision_tower };

// The GGUF file of part of a checkpoint as it is now, which is written under `cache` unless it is
// there.
std::filesystem::path import_checkpoint(const Checkpoint& checkpoint, Imported part,
                                        std::string_view dtype, const std::filesystem::path& cache,
                                        const Progress& progress);

}  // namespace tokendraw::llama
