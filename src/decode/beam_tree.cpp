#include "decode/beam_tree.h"

#include <algorithm>
#include <utility>

namespace tokendraw::decode {

BeamTree::Node BeamTree::extend(Node parent, BeamToken token) {
  if (free_nodes_.empty()) {
    free_nodes_.push_back(static_cast<Node>(entries_.size()));
    entries_.emplace_back();
  }
  const Node node = free_nodes_.back();
  free_nodes_.pop_back();
  entries_[node] = {.token = std::move(token), .parent = parent};
  ++entries_[parent].child_count;
  entries_[parent].children_xor ^= node;
  return node;
}

void BeamTree::release(Node node) {
  entries_[node].is_held = false;
  while (node != root_ && !entries_[node].is_held && entries_[node].child_count == 0) {
    const Node parent = entries_[node].parent;
    --entries_[parent].child_count;
    entries_[parent].children_xor ^= node;
    free(std::exchange(node, parent));
  }
}

void BeamTree::grow_trunk() {
  while (!entries_[root_].is_held && entries_[root_].child_count == 1) {
    free(std::exchange(root_, entries_[root_].children_xor));
    trunk_.push_back(std::move(entries_[root_].token));
  }
}

const BeamToken* BeamTree::last_token(Node node) const {
  if (node != root_) return &entries_[node].token;
  return trunk_.empty() ? nullptr : &trunk_.back();
}

std::vector<const BeamToken*> BeamTree::path(Node node) const {
  std::vector<const BeamToken*> tokens;
  for (; node != root_; node = entries_[node].parent) tokens.push_back(&entries_[node].token);
  for (auto token = trunk_.rbegin(); token != trunk_.rend(); ++token) tokens.push_back(&*token);
  std::ranges::reverse(tokens);
  return tokens;
}

void BeamTree::free(Node node) {
  entries_[node].token.data.reset();
  free_nodes_.push_back(node);
}

}  // namespace tokendraw::decode
