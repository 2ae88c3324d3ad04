// The bad words of two or more tokens, in a trie that is read backwards from the end of the text.
// So a step costs the length of its longest match, however many words there are.
//
//   words [a b c] and [b d]:   root --b--> (bans d) --a--> (bans c)
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::decode {

class BadWords {
 public:
  void add(std::span<const TokenId> word);

  // How many of the last tokens a match can need.
  std::size_t reach() const { return reach_; }

  // Adds the tokens that would complete a word after `recent`.
  void append_bans(std::span<const TokenId> recent, std::vector<TokenId>& bans) const;

 private:
  static std::uint64_t edge(std::uint32_t node, TokenId token) {
    return std::uint64_t{node} << 32 | static_cast<std::uint32_t>(token);
  }

  std::unordered_map<std::uint64_t, std::uint32_t> children_;
  std::vector<std::vector<TokenId>> last_tokens_{1};  // By node; the root is 0.
  std::size_t reach_ = 0;
};

}  // namespace tokendraw::decode
