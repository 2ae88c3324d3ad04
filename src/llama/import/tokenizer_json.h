// A checkpoint's tokenizer as transformers 5 loads it, turned into a bpe::Vocabulary.
#pragma once

#include "llama/import/checkpoint.h"
#include "tokenizer/vocabulary.h"

namespace tokendraw::llama {

// For a model with `rows` embeddings. Throws std::runtime_error if the tokenizer is damaged or we
// cannot reproduce it.
bpe::Vocabulary read_tokenizer(const Checkpoint& checkpoint, std::int64_t rows);

}  // namespace tokendraw::llama
