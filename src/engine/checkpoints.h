// Checkpoints in host memory, for any request with their tokens and salt. They give prefix caching
// to models that forget: those with a sliding window or a recurrent state.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/reuse_rule.h"
#include "tokendraw/types.h"

namespace tokendraw::engine {

// What a model may forget of some tokens: their sliding window, or the recurrent state after them.
struct Checkpoint {
  std::string salt;
  std::vector<TokenId> tokens;
  std::string state;

  std::size_t length() const { return tokens.size(); }
  std::size_t bytes() const { return state.size() + tokens.size() * sizeof(TokenId); }
};
using CheckpointPtr = std::shared_ptr<const Checkpoint>;

// Each checkpoint must lie where ReuseRule lets its maker's tokens be reused. The tokens' cells are
// cached or parked apart.
//
// A request, whose own `ends` are given, thins out and touches only those at its own boundaries.
// Otherwise a caller could plant one for each guess at another's next token, and see which goes.
class Checkpoints {
 public:
  explicit Checkpoints(const ReuseRule& rule) : rule_(rule) {}

  // The longest at the start of `tokens`, or null.
  CheckpointPtr find(std::span<const TokenId> tokens, const std::string& salt) const;

  // Adds one, or marks it as just used. Then evicts the least recently used down to `max_bytes`.
  void store(CheckpointPtr checkpoint, const Ends& ends, std::size_t max_bytes);

  // Marks as just used the longest at a boundary of `tokens`, wherever their request goes on from.
  void touch(std::span<const TokenId> tokens, const std::string& salt, const Ends& ends);

  void erase(const CheckpointPtr& checkpoint);  // If it is stored.

  // The longest that ReuseRule::contested() gives for any of them.
  std::size_t contested(std::span<const TokenId> tokens, const std::string& salt) const;

  std::size_t bytes() const { return bytes_; }

 private:
  void thin_out_before(const Checkpoint& last, const Ends& ends);

  const ReuseRule& rule_;
  std::list<CheckpointPtr> checkpoints_;  // The least recently used first.
  std::size_t bytes_ = 0;
};

}  // namespace tokendraw::engine
