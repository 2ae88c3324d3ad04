// Finds added tokens by name in a text, before any merging: the leftmost, then the longest.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace tokendraw::bpe {

class AddedTokens {
 public:
  void add(std::string_view name, const AddedToken& token);

  // Appends each token found to `ids`, and gives `between` the non-empty parts around them, in
  // order.
  void split(std::string_view text, std::vector<TokenId>& ids,
             const std::function<void(std::string_view)>& between) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    std::size_t length = 0;
  };
  Match match_start(std::string_view text) const;

  // A trie. Node 0 is the root, and an edge's key is its node and its byte.
  std::vector<std::optional<AddedToken>> nodes_{1};
  std::unordered_map<std::uint64_t, std::size_t> edges_;
  std::array<bool, 256> starts_a_name_{};
};

}  // namespace tokendraw::bpe
