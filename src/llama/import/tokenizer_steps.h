#pragma once

#include "llama/import/json_value.h"
#include "tokenizer/vocabulary.h"

namespace tokendraw::llama {

struct TokenizerFiles {
  JsonValue model_config;    // config.json
  JsonValue tokenizer;       // tokenizer.json
  JsonValue config;          // tokenizer_config.json
  JsonValue special_tokens;  // special_tokens_map.json
};

// transformers 5 builds these classes' steps itself, whatever tokenizer.json says.
enum class TokenizerClass { from_file, gpt2, llama, qwen2 };

TokenizerClass tokenizer_class(const TokenizerFiles& files);

// Sets how text is normalised, split and wrapped. Throws on any step that we cannot reproduce.
void read_steps(const TokenizerFiles& files, bpe::Vocabulary& vocabulary);

}  // namespace tokendraw::llama
