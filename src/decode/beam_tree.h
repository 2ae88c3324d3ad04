// The tokens of every hypothesis of a beam search, stored once as a tree.
//
//        trunk_           root_
//   [The] [cat] [sat] ------o-- on --- the*     * held: the last node of a live beam
//                           |    `---- a*         or of a finished hypothesis
//                           `-- down -- .*
//
// Releasing `.` frees it and `down`, which nothing else leads through. The root is then left with
// one child, so grow_trunk() moves `on` to the trunk. The trunk is what a stream may send.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tokendraw/beam_search.h"

namespace tokendraw::decode {

class BeamTree {
 public:
  using Node = std::uint32_t;
  static constexpr Node kPrompt = 0;  // Held at the start.

  // A new node, held.
  Node extend(Node parent, BeamToken token);
  void release(Node node);

  // Moves to the trunk whatever all held nodes now share. Each token moves once.
  void grow_trunk();

  std::span<const BeamToken> trunk() const { return trunk_; }

  // Null for the prompt. The pointer lasts until the tree changes.
  const BeamToken* last_token(Node node) const;

  // The tokens from the start of the output to `node`.
  std::vector<const BeamToken*> path(Node node) const;

 private:
  struct Entry {
    BeamToken token;
    Node parent = 0;
    std::uint32_t child_count = 0;
    Node children_xor = 0;  // The XOR of its children, which with one child is that child.
    bool is_held = true;
  };

  void free(Node node);

  std::vector<Entry> entries_{1};
  std::vector<Node> free_nodes_;
  Node root_ = kPrompt;  // The end of the trunk. Its own token has moved to trunk_.
  std::vector<BeamToken> trunk_;
};

}  // namespace tokendraw::decode
