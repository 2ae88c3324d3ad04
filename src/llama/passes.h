#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tokendraw::llama {

// A batch's tokens for one sequence, which lie side by side.
struct TokenRun {
  std::size_t tokens = 0;
  std::size_t context = 0;  // Cells that the last of them attends to,
  std::size_t shared = 0;   // and how many of those the run before attends to as well.
};

// The places in a batch of the tokens that one call of libllama takes.
using Pass = std::vector<std::size_t>;

// Splits a batch for flash attention on the CPU, where that is faster than one pass.
//
// From 64 tokens on, ggml works in tiles of 64, and every token of a tile pays for every cell that
// any of them attends to. That suits a prompt. But twelve streams that ride along with one make it
// take three times as long, so they get a pass of their own, which is too small for tiles.
std::vector<Pass> split_into_passes(std::span<const TokenRun> runs);

}  // namespace tokendraw::llama
