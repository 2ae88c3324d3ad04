#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tokendraw/tokenizer.h"

namespace tokendraw {

// Turns bytes that arrive in pieces into valid UTF-8, as Python's errors="replace" would turn the
// whole: one U+FFFD for each maximal ill-formed part.
class Utf8Decoder {
 public:
  // Appends every character that `bytes` completes.
  void push(std::string_view bytes, std::string& text);

  // Appends U+FFFD if a character is unfinished.
  void finish(std::string& text);

 private:
  std::array<char, 4> pending_{};
  std::uint8_t size_ = 0;
};

// The same for bytes that are all at hand. Valid UTF-8 stays as it is.
std::string to_valid_utf8(std::string_view bytes);

// The text of a sequence that continues a prompt, so its leading space stays. A copy is a few
// words. The tokenizer must outlive it.
class Detokenizer {
 public:
  Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens)
      : tokenizer_(&tokenizer), skip_special_tokens_(skip_special_tokens) {}

  void push(TokenId token, std::string& text);
  void finish(std::string& text) { utf8_.finish(text); }

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  Utf8Decoder utf8_;
};

// The text of tokens that stand alone, without the space that SentencePiece puts before a text.
std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                       bool skip_special_tokens);

}  // namespace tokendraw
