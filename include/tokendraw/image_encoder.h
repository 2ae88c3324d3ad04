// ImageEncoder: what a Model needs to read images. load_model() gives one over libmtmd.
//
// An image becomes one or more tiles, each a run of tokens that have an embedding in place of an
// id:
//
//   <image> <row 1> ▒▒▒▒▒▒▒▒ <row 2> ▒▒▒▒▒▒▒▒ </image>
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tokendraw/image.h"

namespace tokendraw {

/// One token of a tile.
struct ImageToken {
  std::span<const float> embedding;
  std::uint32_t index = 0;  ///< In its tile.
  std::uint32_t tile_tokens = 0;
  std::uint32_t grid_positions = 0;  ///< That the tile takes if it lies in a grid (M-RoPE), or 0.
  std::array<std::int32_t, 2> offset{};  ///< Its row and column in that grid.
};

/// It can be moved but not copied, since its tokens point into it.
struct EncodedImage {
  EncodedImage() = default;
  EncodedImage(EncodedImage&&) = default;
  EncodedImage& operator=(EncodedImage&&) = default;

  std::vector<float> embeddings;
  std::vector<ImageToken> tokens;  ///< One for each negative id of its layout.
};

class ImageEncoder {
 public:
  virtual ~ImageEncoder() = default;

  /// The ids that an image of this size becomes, with -1 for each token of a tile. Any thread may
  /// call it. Throws InvalidRequest if the model cannot take that size.
  virtual std::vector<TokenId> layout(std::size_t width, std::size_t height) const = 0;

  /// Whether a tile's tokens attend to later ones too, and so must share a forward pass.
  virtual bool needs_whole_tiles() const { return false; }

  /// One thread calls it, while another runs the model. It may stop early and return anything once
  /// `is_wanted` returns false. Throws std::runtime_error.
  virtual EncodedImage encode(const Pixels& pixels, const std::function<bool()>& is_wanted) = 0;
};

}  // namespace tokendraw
