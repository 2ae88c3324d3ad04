// How far back a sequence's KV cache can be cut and still go on. libllama reuses the cells that
// have left a sliding window, and reports no error when a later cut needs them again.
#pragma once

#include <llama.h>

#include <algorithm>
#include <cstdint>

namespace tokendraw::llama {

class Reach {
 public:
  Reach() = default;  // Of an empty sequence.

  // Only at `length` and beyond, where the window begins at the position `first`.
  Reach(std::size_t length, llama_pos first) : least_(length), first_(first) {}

  // Nowhere, until a checkpoint is loaded.
  static Reach lost() { return {SIZE_MAX, -1}; }

  bool covers(std::size_t length) const { return length >= least_; }

  // The window's cells now begin at `first`. libllama has kept those that `safe` tokens need.
  void update(llama_pos first, std::size_t window, std::size_t safe) {
    if (first == first_) return;
    first_ = first;
    least_ = std::max(least_, first < 0 ? safe : std::min(safe, first + window - 1));
  }

 private:
  std::size_t least_ = 0;
  llama_pos first_ = 0;
};

}  // namespace tokendraw::llama
