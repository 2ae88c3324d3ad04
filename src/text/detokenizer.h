// Incremental detokenizing: text a token at a time, in whole UTF-8 characters.
#pragma once

#include <span>
#include <string>

#include "text/utf8.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

// The text continues a prompt, so its leading space stays. It is cheap to copy. The tokenizer must
// outlive it.
class Detokenizer {
 public:
  // The first `healed_bytes` of the first token are the prompt's, and are left out.
  Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens, std::size_t healed_bytes = 0)
      : tokenizer_(&tokenizer),
        skip_special_tokens_(skip_special_tokens),
        skipped_bytes_(healed_bytes) {}

  void push(TokenId token, std::string& text);
  void skip(std::size_t bytes) { skipped_bytes_ = bytes; }  // Of the next token.
  void finish(std::string& text) { utf8_.finish(text); }

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  std::size_t skipped_bytes_;
  Utf8Decoder utf8_;
};

// The text of tokens that stand alone, without the space that SentencePiece puts before a text.
std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                       bool skip_special_tokens);

}  // namespace tokendraw
