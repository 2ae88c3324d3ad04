// src/tokenizer is a byte-pair (BPE) tokenizer that gives the same ids as transformers. It knows no
// file format: src/llama fills a Vocabulary from tokenizer.json or GGUF. Encoding goes:
//
//   1. Cut out the added tokens, such as <|im_end|>.                        added_tokens.h
//   2. Normalize what lies between them, and add any prefix space.          unicode.h
//   3. Pre-tokenize: split that into words with regular expressions.        split_rules.h
//   4. Give each byte or character of a word its token, and merge pairs.    merges.h
#pragma once

#include <memory>
#include <string>

#include "tokenizer/vocabulary.h"

namespace tokendraw::bpe {

// libllama's tokenizer will not do: it gives other ids around added tokens and prefix spaces, has
// no NFC, and merges SentencePiece by score, not by rank.
// Throws std::runtime_error if the vocabulary contradicts itself.
std::shared_ptr<const Tokenizer> make_tokenizer(Vocabulary vocabulary);

// The token that stands for a byte, such as "Ġ" or "<0x20>".
std::string byte_token(int byte, bool byte_level);

}  // namespace tokendraw::bpe
