#pragma once

#include <memory>
#include <string>

#include "tokenizer/vocabulary.h"

namespace tokendraw::bpe {

// A tokenizer that takes the same steps as transformers' own. libllama's gives other ids around
// added tokens and prefix spaces, has no NFC, and merges SentencePiece by score, not by rank.
// Throws std::runtime_error if the vocabulary contradicts itself.
std::shared_ptr<const Tokenizer> make_tokenizer(Vocabulary vocabulary);

// The token that stands for a byte, such as "Ġ" or "<0x20>".
std::string byte_token(int byte, bool byte_level);

}  // namespace tokendraw::bpe
