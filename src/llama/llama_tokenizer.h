// A GGUF file's tokenizer: our own where we know its steps, and libllama's for the rest.
#pragma once

#include <memory>

#include "llama/gguf/metadata.h"
#include "llama/llama_model.h"

namespace tokendraw::llama {

std::shared_ptr<const Tokenizer> make_tokenizer(const Metadata& metadata, const Weights& weights);

}  // namespace tokendraw::llama
