// A sequence's prompt and output, for the rules that look back. Forks share all but the newest
// tokens.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::decode {

class TokenHistory {
 public:
  explicit TokenHistory(std::span<const TokenId> prompt) { share({prompt.begin(), prompt.end()}); }

  std::size_t size() const { return shared_.size() + newest_.size(); }

  TokenId operator[](std::size_t position) const {
    return position < shared_.size() ? shared_[position] : newest_[position - shared_.size()];
  }

  // Merging at about the square root of the length balances its cost against that of a fork.
  void append(TokenId token) {
    newest_.push_back(token);
    if (newest_.size() * newest_.size() < 16 * shared_.size() + 1024) return;
    std::vector<TokenId> all;
    all.reserve(size());
    all.assign(shared_.begin(), shared_.end());
    all.insert(all.end(), newest_.begin(), newest_.end());
    newest_.clear();
    share(std::move(all));
  }

 private:
  void share(std::vector<TokenId> tokens) {
    owner_ = std::make_shared<const std::vector<TokenId>>(std::move(tokens));
    shared_ = *owner_;
  }

  std::shared_ptr<const std::vector<TokenId>> owner_;
  std::span<const TokenId> shared_;
  std::vector<TokenId> newest_;
};

}  // namespace tokendraw::decode
