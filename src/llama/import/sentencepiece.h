// Reads a SentencePiece tokenizer.model, for a checkpoint that has no tokenizer.json.
#pragma once

#include <string_view>

#include "llama/import/json_value.h"

namespace tokendraw::llama {

// The tokenizer.json that transformers makes of it, with its BOS and EOS under "roles". Throws
// std::runtime_error if it is damaged, or is not a BPE model that leaves its text as it is.
JsonValue read_sentencepiece(std::string_view bytes);

}  // namespace tokendraw::llama
