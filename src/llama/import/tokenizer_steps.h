// Imports the steps around a tokenizer's merges: normalizer, pre-tokenizer and post-processor.
#pragma once

#include "llama/import/tokenizer_files.h"
#include "tokenizer/vocabulary.h"

namespace tokendraw::llama {

// transformers 5 builds these classes' steps itself, whatever tokenizer.json says.
enum class TokenizerClass { from_file, gemma, gpt2, llama, qwen2 };

TokenizerClass tokenizer_class(const TokenizerFiles& files);

// Sets how text is normalised, split and wrapped. Throws on any step that we cannot reproduce.
void read_steps(const TokenizerFiles& files, bpe::Vocabulary& vocabulary);

}  // namespace tokendraw::llama
