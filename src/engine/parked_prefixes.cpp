#include "engine/parked_prefixes.h"

#include <utility>

namespace tokendraw::engine {
namespace {

// A recurrent model's blocks hold next to nothing, so bytes alone would not bound a lookup.
constexpr std::size_t kMostParkedBlocks = 1 << 16;

}  // namespace

ParkedPrefixes::Match ParkedPrefixes::find(std::span<const TokenId> tokens,
                                           const std::string& salt) const {
  Match match;
  const auto root = roots_.find(salt);
  const Children* children = root == roots_.end() ? nullptr : &root->second;
  while (children) {
    const std::size_t begin = match.length;
    const Node* best = nullptr;
    for (const auto child : *children) {
      const Block& block = *child->block;
      const std::size_t common = begin + common_length(tokens.subspan(begin), block.tokens);
      if (common <= match.length) continue;
      if (const std::size_t length = rule_.reusable(tokens.first(common), block.ends);
          length > match.length) {
        match.length = length;
        best = &*child;
      }
    }
    if (best) match.blocks.push_back(best->block);
    children = best && match.length == begin + kBlockTokens ? &best->children : nullptr;
  }
  return match;
}

void ParkedPrefixes::store(std::span<const TokenId> tokens, const Ends& ends,
                           const std::string& salt, const Save& save, std::size_t max_bytes) {
  auto parent = nodes_.end();
  std::size_t path_bytes = 0;
  for (std::size_t begin = 0; begin < tokens.size() && path_bytes < max_bytes;
       begin += kBlockTokens) {
    const std::size_t end = std::min(begin + kBlockTokens, tokens.size());
    const auto part = tokens.subspan(begin, end - begin);
    Children& children = parent == nodes_.end() ? roots_[salt] : parent->children;
    const auto found = std::ranges::find_if(
        children, [&](auto child) { return std::ranges::equal(child->block->tokens, part); });
    const auto node = found != children.end()
                          ? *found
                          : add({begin, {part.begin(), part.end()}, {}, save(begin, end)}, salt,
                                children, parent);
    nodes_.splice(parent, nodes_, node);
    Block& block = *node->block;
    for (const std::size_t length : ends) {
      if (length > begin && length <= end) add_end(block.ends, length);
    }

    // A leaf that this block can stand in for, such as the end of a chat's last turn.
    for (const auto other : Children(children)) {
      const Block& leaf = *other->block;
      if (leaf.end() < end && common_length(leaf.tokens, part) == leaf.tokens.size() &&
          rule_.supersedes(tokens, ends, leaf.end())) {
        erase(other);
      }
    }
    path_bytes += block.state.size();
    while (bytes_ > max_bytes && nodes_.begin() != node) erase(nodes_.begin());
    parent = node;
  }
  while (bytes_ > max_bytes || nodes_.size() > kMostParkedBlocks) erase(nodes_.begin());
}

ParkedPrefixes::Nodes::iterator ParkedPrefixes::add(Block block, const std::string& salt,
                                                    Children& siblings, Nodes::iterator parent) {
  bytes_ += block.state.size();
  return siblings.emplace_back(
      nodes_.insert(parent, {std::make_shared<Block>(std::move(block)), salt, &siblings}));
}

void ParkedPrefixes::erase(Nodes::iterator leaf) {
  bytes_ -= leaf->block->state.size();
  std::erase(*leaf->siblings, leaf);
  if (leaf->block->begin == 0 && leaf->siblings->empty()) roots_.erase(leaf->salt);
  nodes_.erase(leaf);
}

}  // namespace tokendraw::engine
