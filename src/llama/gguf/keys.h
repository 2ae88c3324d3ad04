// How a tokenizer and sampling values are kept in a GGUF file: in the standard keys, so that other
// programs can run an import, and under "tokendraw." where those say too little.
#pragma once

#include <llama.h>

#include <optional>
#include <vector>

#include "llama/gguf/metadata.h"
#include "tokendraw/params.h"
#include "tokenizer/vocabulary.h"

namespace tokendraw::llama {

// Pads the tokens to the model's `rows`.
void write_vocabulary(bpe::Vocabulary vocabulary, std::size_t rows, Metadata& metadata);

// What write_vocabulary() wrote; nothing for a file from another converter.
std::optional<bpe::Vocabulary> read_imported_vocabulary(const Metadata& metadata);

// Empty if the file gives none.
std::vector<bpe::TokenType> read_token_types(const Metadata& metadata);

// Takes libllama's repair of a type, unless that makes a special token ordinary. It does so to
// gpt-oss's markup, to have it printed, and a message could then forge a turn.
bpe::TokenType promoted_type(bpe::TokenType in_file, llama_token_attr repaired);

// The tokens and the steps of another converter's file, if we know its pre-tokenizer. The tokens'
// types are promoted by those of `loaded`. The caller supplies the special ids.
std::optional<bpe::Vocabulary> read_standard_vocabulary(const Metadata& metadata,
                                                        const llama_vocab* loaded);

void write_sampling(const SamplingParams& params, Metadata& metadata);
// What write_sampling() wrote, or another converter's general.sampling keys.
SamplingParams read_sampling(const Metadata& metadata);

// For most architectures libllama takes YaRN's ramp from the context's parameters, not the file.
void write_yarn_ramp(double beta_fast, double beta_slow, Metadata& metadata);
void read_yarn_ramp(const Metadata& metadata, llama_context_params& params);

}  // namespace tokendraw::llama
