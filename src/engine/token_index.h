// Finds tokens by their text, for token_healing, dry_sequence_breakers and reasoning. An engine has
// one, and what it works out for one request serves the next.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/sequence.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::engine {

// Safe to use from many threads at once. It does nothing until it is asked.
class TokenIndex {
 public:
  using Breakers = std::vector<DryBreaker>;

  // The tokens, special ones too, that could run past the end of a marker and its line breaks.
  struct Straddlers {
    std::vector<TokenId> holding;     // All of the marker, and more.
    std::vector<TokenId> continuing;  // These start with an end of it, or with a line break.
  };

  // Only ids below `vocab_size` are found. The tokenizer must outlive it.
  TokenIndex(const Tokenizer& tokenizer, std::size_t vocab_size);

  // Whether a token stands for text: it has some, and is neither special nor an EOS id.
  bool is_text(TokenId token) const;

  // The tokens that stand for text, and whose bytes start with `prefix`.
  std::vector<TokenId> starting_with(std::string_view prefix) const;

  // The spellings of DRY's `breakers`, as libllama finds them: each token
  // that holds one, and each that ends in the start of one, followed by the tokens of the rest.
  // Throws InvalidRequest if a breaker is not UTF-8.
  std::shared_ptr<const Breakers> spell_breakers(const std::vector<std::string>& breakers) const;

  std::shared_ptr<const Straddlers> straddling(const std::string& marker) const;

 private:
  void spell(std::string_view breaker, Breakers& spellings) const;

  const Tokenizer& tokenizer_;
  TokenId size_;
  mutable std::once_flag is_sorted_;
  mutable std::vector<TokenId> by_piece_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<std::string>, std::shared_ptr<const Breakers>> known_breakers_;
  mutable std::map<std::string, std::shared_ptr<const Straddlers>> known_straddlers_;
};

}  // namespace tokendraw::engine
