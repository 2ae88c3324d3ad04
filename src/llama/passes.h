// How a batch is split into calls of libllama, and padded, for speed or because the model needs it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tokendraw/model.h"

namespace tokendraw::llama {

// A batch's tokens for one sequence, which lie side by side.
struct TokenSpan {
  std::size_t tokens = 0;
  std::size_t context = 0;  // KV cells that the last of them attends to.
  std::size_t shared = 0;   // Those of them that the span before attends to as well.
};

// The places in a batch of the tokens that one call of libllama takes.
using Pass = std::vector<std::size_t>;

// Splits a batch for flash attention on the CPU, where that is faster than one pass.
//
// From 64 tokens on, ggml works in tiles of 64, and every token of a tile pays for every KV cell
// that any of them attends to. That suits a prefill, whose tokens attend to the same cells. But
// twelve decoding sequences in its batch make it take three times as long, so they get a pass of
// their own, which is too small for tiles:
//
//   batch    a b c P P P P P P ...    a, b and c decode a token each, and P is a prompt
//   passes   a b c | P P P P P P ...
std::vector<Pass> split_into_passes(std::span<const TokenSpan> spans);

// How many tokens to add to a pass of these spans, so that it fills one tile, or 0 if that does not
// pay. After 1,000 cached tokens, 56 more take twice as long as 64 do. `weights_per_lane` is the
// model's weights over its layers times their width, which prices a token against its attention.
std::size_t padding_for(std::span<const TokenSpan> spans, std::size_t weights_per_lane);

// Splits passes further, so that libllama runs each as one micro-batch: of at most `most_tokens`,
// and if the model `is_recurrent`, with as many for each sequence.
//
// A sliding window needs that. libllama tries out all of a call's micro-batches before it runs the
// first, and does not bring back all the cells that the later ones pushed out of the window.
std::vector<Pass> split_into_micro_batches(std::span<const BatchToken> batch,
                                           const std::vector<Pass>& passes, std::size_t most_tokens,
                                           bool is_recurrent);

// For a batch with images, whose text has null here. Not every model takes ids and embeddings in
// one pass, so each tile of an image gets its own.
std::vector<Pass> split_at_tiles(std::span<const ImageToken* const> images);

}  // namespace tokendraw::llama
