#pragma once

#include "support/scripted_model.h"

namespace tokendraw::test {

// Each row of an image is a tile, after the token `opens`. The token `closes` follows the last.
struct RowLayout {
  TokenId opens;
  TokenId closes;
  bool has_whole_tiles = false;
};

// An image that starts with this red value fails to encode.
inline constexpr TokenId kUnreadableRed = 127;

// Each pixel is a token, whose embedding is its red value.
class RowEncoder : public ImageEncoder {
 public:
  explicit RowEncoder(RowLayout layout) : layout_(layout) {}

  std::vector<TokenId> layout(std::size_t width, std::size_t height) const override;
  bool needs_whole_tiles() const override { return layout_.has_whole_tiles; }
  EncodedImage encode(const Pixels& pixels, const std::function<bool()>& is_wanted) override;

  std::atomic<bool> is_held = false;  // Then encode() returns only if it is no longer wanted.
  std::atomic<int> started = 0;

 private:
  RowLayout layout_;
};

// Reads an embedding as the token with that id, so an image must act as those tokens do.
class SeeingModel : public ScriptedModel {
 public:
  SeeingModel(ModelLimits limits, NextLogits next_logits, RowLayout layout)
      : ScriptedModel(limits, std::move(next_logits)), encoder(layout) {}

  ImageEncoder* image_encoder() override { return &encoder; }
  std::optional<LogitsView> forward_with_images(std::span<const BatchToken> batch,
                                                std::span<const ImageToken* const> images) override;

  RowEncoder encoder;
};

}  // namespace tokendraw::test
