#pragma once

#include <xgrammar/tokenizer_info.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "text/utf8.h"
#include "tokendraw/types.h"

namespace tokendraw::guide {

// The tokens as grammars see them. xgrammar's character classes let overlong forms and surrogates
// through, which would reach the caller as U+FFFD, so UTF-8 is checked here for every grammar.
class GrammarVocabulary {
 public:
  // A token without bytes is never allowed.
  explicit GrammarVocabulary(const std::vector<std::string>& pieces);

  const xgrammar::TokenizerInfo& info() const { return info_; }
  const std::vector<std::string>& pieces() const { return info_.GetDecodedVocab(); }

  Utf8State after(Utf8State state, TokenId token) const;

  // A mask of the tokens that keep the text valid.
  std::span<const std::uint32_t> valid_in(Utf8State state) const {
    return valid_[static_cast<std::size_t>(state)];
  }

 private:
  xgrammar::TokenizerInfo info_;
  std::array<std::vector<std::uint32_t>, static_cast<std::size_t>(Utf8State::invalid)> valid_;
};

}  // namespace tokendraw::guide
