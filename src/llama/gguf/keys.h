#pragma once

#include <optional>

#include "llama/gguf/metadata.h"
#include "tokendraw/params.h"
#include "tokenizer/vocabulary.h"

// How a tokenizer and sampling values are kept in a GGUF file: in the standard keys, so that other
// programs can run an import, and under "tokendraw." where those say too little.
namespace tokendraw::llama {

// Pads the tokens to the model's `rows`.
void write_vocabulary(bpe::Vocabulary vocabulary, std::size_t rows, Metadata& metadata);

// What write_vocabulary() wrote; nothing for a file from another converter.
std::optional<bpe::Vocabulary> read_imported_vocabulary(const Metadata& metadata);

// The tokens and the steps of another converter's file, if we know its pre-tokenizer. The caller
// supplies the special ids, for which libllama has defaults.
std::optional<bpe::Vocabulary> read_standard_vocabulary(const Metadata& metadata);

void write_sampling(const SamplingParams& params, Metadata& metadata);
SamplingParams read_sampling(const Metadata& metadata);

}  // namespace tokendraw::llama
