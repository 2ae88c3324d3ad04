// Gathers the files that define a checkpoint's tokenizer, as JSON whatever their format.
#pragma once

#include "llama/import/checkpoint.h"

namespace tokendraw::llama {

struct TokenizerFiles {
  std::string origin;        // tokenizer.json, tokenizer.model or vocab.json
  JsonValue model_config;    // config.json
  JsonValue tokenizer;       // tokenizer.json, or one made from the older files
  JsonValue config;          // tokenizer_config.json
  JsonValue special_tokens;  // special_tokens_map.json
  JsonValue added_tokens;    // added_tokens.json
};

// Throws std::runtime_error if the checkpoint has no tokenizer, or a damaged one.
TokenizerFiles read_tokenizer_files(const Checkpoint& checkpoint);

}  // namespace tokendraw::llama
