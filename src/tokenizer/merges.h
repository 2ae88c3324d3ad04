// The core of byte-pair encoding: a vocabulary's tokens by name, and its merges by the ids that
// they join.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace tokendraw::bpe {

class Merges {
 public:
  // The vocabulary's tokens must outlive this object. Throws std::runtime_error if a token comes
  // twice or a merge names one that is missing.
  explicit Merges(const Vocabulary& vocabulary);

  std::optional<TokenId> find(std::string_view token) const;

  // Merges the ids from `start` on, best pair first and leftmost in a tie, in n log n time.
  void apply(std::vector<TokenId>& ids, std::size_t start) const;

 private:
  struct Merge {
    std::uint32_t rank;
    TokenId result;
  };
  const Merge* find(TokenId left, TokenId right) const;

  std::unordered_map<std::string_view, TokenId> ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace tokendraw::bpe
