// Finds the names of a tokenizer's special tokens in a text.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "tokendraw/tokenizer.h"

namespace tokendraw::chat {

class SpecialNames {
 public:
  struct Name {
    std::string_view text;
    TokenId token = 0;
  };

  // The tokenizer must outlive this object.
  explicit SpecialNames(const Tokenizer& tokenizer);

  const std::vector<Name>& all() const { return names_; }

  // The leftmost, then the longest. Each is a view of `text`.
  std::vector<Name> find(std::string_view text) const;

  // The longest that `text` starts with, or null.
  const Name* at_start(std::string_view text) const;

 private:
  std::vector<Name> names_;  // Sorted.
  std::array<bool, 256> starts_a_name_{};
};

}  // namespace tokendraw::chat
