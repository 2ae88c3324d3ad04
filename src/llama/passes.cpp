#include "llama/passes.h"

#include <algorithm>

namespace tokendraw::llama {
namespace {

constexpr std::size_t kTileTokens = 64;

// Measured, in units of one token's attention to one cell without tiles.
constexpr std::size_t kTileCellCost = 20;
constexpr std::size_t kPassCost = 4096;  // Reading the weights once more.

std::size_t untiled_passes(std::size_t tokens) {
  return (tokens + kTileTokens - 2) / (kTileTokens - 1);
}

}  // namespace

std::vector<Pass> split_into_passes(std::span<const TokenRun> runs) {
  Pass long_runs, short_runs;
  std::size_t tiled_cost = 0, untiled_cost = 0;  // Of the short runs.
  std::size_t place = 0;
  for (const TokenRun& run : runs) {
    const bool is_long = run.tokens >= kTileCellCost;
    if (!is_long) {
      const bool starts_tile = (place + run.tokens - 1) % kTileTokens < run.tokens;
      tiled_cost += kTileCellCost * (run.context - (starts_tile ? 0 : run.shared));
      untiled_cost += run.tokens * run.context;
    }
    for (std::size_t i = 0; i < run.tokens; ++i)
      (is_long ? long_runs : short_runs).push_back(place++);
  }

  const std::size_t small_passes = untiled_passes(short_runs.size());
  const std::size_t more_passes = small_passes - (long_runs.empty() ? 1 : 0);
  if (place < kTileTokens || tiled_cost <= untiled_cost + more_passes * kPassCost) {
    Pass whole(place);
    std::ranges::merge(long_runs, short_runs, whole.begin());
    return {whole};
  }
  std::vector<Pass> passes;
  if (!long_runs.empty()) passes.push_back(std::move(long_runs));
  for (std::size_t pass = 0; pass < small_passes; ++pass) {
    passes.emplace_back(short_runs.begin() + short_runs.size() * pass / small_passes,
                        short_runs.begin() + short_runs.size() * (pass + 1) / small_passes);
  }
  return passes;
}

}  // namespace tokendraw::llama
