#include "llama/passes.h"

#include <algorithm>
#include <map>

namespace tokendraw::llama {
namespace {

constexpr std::size_t kTileTokens = 64;

// Measured, in units of one token's attention to one cell without tiles.
constexpr std::size_t kTileCellCost = 20;
constexpr std::size_t kPassCost = 4096;      // Reading the weights once more.
constexpr std::size_t kWeightsPerCell = 32;  // Of a lane: multiplying by them takes one unit.

std::size_t untiled_passes(std::size_t tokens) {
  return (tokens + kTileTokens - 2) / (kTileTokens - 1);
}

}  // namespace

std::vector<Pass> split_into_passes(std::span<const TokenSpan> spans) {
  Pass long_spans, short_spans;
  std::size_t tiled_cost = 0, untiled_cost = 0;  // Of the short spans.
  std::size_t place = 0;
  for (const TokenSpan& span : spans) {
    const bool is_long = span.tokens >= kTileCellCost;
    if (!is_long) {
      const bool starts_tile = (place + span.tokens - 1) % kTileTokens < span.tokens;
      tiled_cost += kTileCellCost * (span.context - (starts_tile ? 0 : span.shared));
      untiled_cost += span.tokens * span.context;
    }
    for (std::size_t i = 0; i < span.tokens; ++i)
      (is_long ? long_spans : short_spans).push_back(place++);
  }

  const std::size_t small_passes = untiled_passes(short_spans.size());
  const std::size_t more_passes = small_passes - (long_spans.empty() ? 1 : 0);
  if (place < kTileTokens || tiled_cost <= untiled_cost + more_passes * kPassCost) {
    Pass whole(place);
    std::ranges::merge(long_spans, short_spans, whole.begin());
    return {whole};
  }
  std::vector<Pass> passes;
  passes.reserve(small_passes + 1);
  for (std::size_t pass = 0; pass < small_passes; ++pass) {
    passes.emplace_back(short_spans.begin() + short_spans.size() * pass / small_passes,
                        short_spans.begin() + short_spans.size() * (pass + 1) / small_passes);
  }
  // Last, so that no pass takes the cells that a checkpoint near a prompt's end needs.
  if (!long_spans.empty()) passes.push_back(std::move(long_spans));
  return passes;
}

std::size_t padding_for(std::span<const TokenSpan> spans, std::size_t weights_per_lane) {
  std::size_t tokens = 0, tiled_cost = 0, untiled_cost = 0;
  for (const TokenSpan& span : spans) {
    tokens += span.tokens;
    tiled_cost += kTileCellCost * (span.context - span.shared);
    untiled_cost += span.tokens * span.context;
  }
  if (tokens >= kTileTokens) return 0;
  const std::size_t padding = kTileTokens - tokens;
  return tiled_cost + padding * weights_per_lane / kWeightsPerCell < untiled_cost ? padding : 0;
}

std::vector<Pass> split_into_micro_batches(std::span<const BatchToken> batch,
                                           const std::vector<Pass>& passes, std::size_t most_tokens,
                                           bool is_recurrent) {
  constexpr SequenceId kTogether = -1;
  std::vector<Pass> parts;
  for (const Pass& pass : passes) {
    std::map<SequenceId, std::size_t> counts;
    for (const std::size_t place : pass) ++counts[batch[place].sequence];
    std::map<SequenceId, std::size_t> open_parts;
    for (const std::size_t place : pass) {
      const SequenceId sequence = batch[place].sequence;
      const SequenceId group = is_recurrent && counts[sequence] > 1 ? sequence : kTogether;
      if (!open_parts.contains(group) || parts[open_parts[group]].size() == most_tokens) {
        open_parts[group] = parts.size();
        parts.emplace_back();
      }
      parts[open_parts[group]].push_back(place);
    }
  }
  return parts;
}

std::vector<Pass> split_at_tiles(std::span<const ImageToken* const> images) {
  std::vector<Pass> passes;
  for (std::size_t place = 0; place < images.size(); ++place) {
    const ImageToken* image = images[place];
    const ImageToken* before = place > 0 ? images[place - 1] : nullptr;
    const bool goes_on = image ? before && before->index + 1 == image->index : !before;
    if (place == 0 || !goes_on) passes.emplace_back();
    passes.back().push_back(place);
  }
  return passes;
}

}  // namespace tokendraw::llama
