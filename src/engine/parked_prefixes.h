// The states of idle prefixes, in host memory. They are kept in blocks, which form a tree for each
// salt, so chats store a system prompt once and each turn adds only what is new:
//
//   salt ── [0, 128) ─┬─ [128, 256) ── [256, 300)     one chat
//                     └─ [128, 190)                   another, with the same start
//
// Only a leaf is shorter than kBlockTokens.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "engine/reuse_rule.h"

namespace tokendraw::engine {

class ParkedPrefixes {
 public:
  static constexpr std::size_t kBlockTokens = 2 * ReuseRule::kStride;

  struct Block {
    std::size_t begin = 0;
    std::vector<TokenId> tokens;
    Ends ends;
    std::string state;

    std::size_t end() const { return begin + tokens.size(); }
  };

  // Blocks that hold the first `length` tokens. They outlast their eviction.
  struct Match {
    std::size_t length = 0;
    std::vector<std::shared_ptr<const Block>> blocks;
  };

  using Save = std::function<std::string(std::size_t begin, std::size_t end)>;

  explicit ParkedPrefixes(const ReuseRule& rule) : rule_(rule) {}

  // The longest start of `tokens` that the rule allows.
  Match find(std::span<const TokenId> tokens, const std::string& salt) const;

  // Saves the blocks that it lacks, then evicts the least recently stored down to `max_bytes`. A
  // sequence that is too large keeps its start.
  void store(std::span<const TokenId> tokens, const Ends& ends, const std::string& salt,
             const Save& save, std::size_t max_bytes);

  std::size_t bytes() const { return bytes_; }

 private:
  struct Node;
  using Nodes = std::list<Node>;
  using Children = std::vector<Nodes::iterator>;

  struct Node {
    std::shared_ptr<Block> block;
    std::string salt;
    Children* siblings = nullptr;  // Itself among them.
    Children children;
  };

  Nodes::iterator add(Block block, const std::string& salt, Children& siblings,
                      Nodes::iterator parent);
  void erase(Nodes::iterator leaf);

  const ReuseRule& rule_;
  Nodes nodes_;  // The least recently stored first, and each before its parent.
  std::map<std::string, Children> roots_;
  std::size_t bytes_ = 0;
};

}  // namespace tokendraw::engine
