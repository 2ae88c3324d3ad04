#include "text/detokenizer.h"

#include <utility>

namespace tokendraw {

void Detokenizer::push(TokenId token, std::string& text) {
  const std::size_t skipped = std::exchange(skipped_bytes_, 0);
  if (skip_special_tokens_ && tokenizer_->is_special(token)) return;
  utf8_.push(tokenizer_->piece(token).substr(skipped), text);
}

std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                       bool skip_special_tokens) {
  Utf8Decoder utf8;
  std::string text;
  bool prefix_due = tokenizer.info().adds_space_prefix;
  for (const TokenId token : tokens) {
    std::string_view piece = tokenizer.piece(token);
    if (tokenizer.is_special(token)) {
      if (skip_special_tokens) continue;
    } else if (prefix_due && !piece.empty()) {
      if (piece.starts_with(' ')) piece.remove_prefix(1);
      prefix_due = false;
    }
    utf8.push(piece, text);
  }
  utf8.finish(text);
  return text;
}

}  // namespace tokendraw
