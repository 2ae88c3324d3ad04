// Tokenizer: text to token ids and back, as the engine, guides and chat templates need it.
// load_model() gives the model's own.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

struct TokenizerInfo {
  std::size_t size = 0;  ///< One past the highest id. A model's rows may be longer.
  std::optional<TokenId> bos_id;
  std::optional<TokenId> eos_id;   ///< The one that a chat template calls eos_token.
  std::vector<TokenId> eos_ids;    ///< Every id that ends an answer, generation_config.json's too.
  bool adds_space_prefix = false;  ///< encode() adds a leading space, as SentencePiece does.
  std::string chat_template;       ///< Jinja source; empty if the model has none.
};

/// Safe to use from many threads at once.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  virtual const TokenizerInfo& info() const = 0;

  /// As transformers does it: a special token's name in `text` becomes that token, and
  /// `add_special_tokens` adds what the model expects around a prompt, such as BOS. Throws
  /// InvalidRequest if the text is not UTF-8.
  virtual std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const = 0;

  /// For a text that lies between the special tokens `previous` and `next`, each unset at that end
  /// of the prompt: a special token's name in it is ordinary text. If a tokenizer still gives the
  /// token, as this default does, a chat spells the name byte by byte.
  virtual std::vector<TokenId> encode_plain(std::string_view text,
                                            std::optional<TokenId> /*previous*/,
                                            std::optional<TokenId> /*next*/) const {
    return encode(text, false);
  }

  /// The bytes that a token adds to a text, leading space included; they may be part of a
  /// character. A special token gives its name, and an id that the tokenizer lacks gives nothing.
  virtual std::string_view piece(TokenId token) const = 0;

  /// Whether skip_special_tokens leaves this token out of the text.
  virtual bool is_special(TokenId token) const = 0;
};

}  // namespace tokendraw
