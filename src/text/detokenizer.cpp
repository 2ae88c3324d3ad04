#include "text/detokenizer.h"

namespace tokendraw {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// 0 for a byte that starts no character.
int sequence_length(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

// The second byte also rules out overlong forms, surrogates and values past U+10FFFF.
bool continues(unsigned char lead, int position, unsigned char byte) {
  if ((byte & 0xC0) != 0x80) return false;
  if (position > 1) return true;
  switch (lead) {
    case 0xE0:
      return byte >= 0xA0;
    case 0xED:
      return byte < 0xA0;
    case 0xF0:
      return byte >= 0x90;
    case 0xF4:
      return byte < 0x90;
    default:
      return true;
  }
}

}  // namespace

void Utf8Decoder::push(std::string_view bytes, std::string& text) {
  for (const char byte : bytes) {
    if (size_ > 0 && !continues(pending_[0], size_, byte)) finish(text);
    pending_[size_++] = byte;
    const int length = sequence_length(pending_[0]);
    if (length == 0) {
      finish(text);
    } else if (size_ == length) {
      text.append(pending_.data(), size_);
      size_ = 0;
    }
  }
}

void Utf8Decoder::finish(std::string& text) {
  if (size_ > 0) text += kReplacement;
  size_ = 0;
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  Utf8Decoder decoder;
  decoder.push(bytes, text);
  decoder.finish(text);
  return text;
}

void Detokenizer::push(TokenId token, std::string& text) {
  if (skip_special_tokens_ && tokenizer_->is_special(token)) return;
  utf8_.push(tokenizer_->piece(token), text);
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
