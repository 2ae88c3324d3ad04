// The images of one prompt: the tokens that stand for their tiles, and what the encoder made of
// them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tokendraw/image_encoder.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::engine {

// In a sequence's tokens, a tile is a run of negative ids that spell its image's digest over and
// over. So the cache tells images apart as it does texts, provided that it compares whole tiles.
inline bool is_image_token(TokenId token) { return token < 0; }

std::vector<TokenId> without_images(std::span<const TokenId> tokens);

struct KeyedImage {
  std::string key;  // Equal only for equal images under one cache_salt.
  Image image;
};

using EncodedImages = std::vector<std::shared_ptr<const EncodedImage>>;

class PromptImages {
 public:
  PromptImages() = default;

  // Appends the prompt's tokens. Throws InvalidRequest if it is past the limits, or if `encoder` is
  // null and it has an image.
  PromptImages(const MediaPrompt& prompt, bool add_special_tokens, const Tokenizer& tokenizer,
               const ImageEncoder* encoder, const ImageLimits& limits, const std::string& salt,
               std::vector<TokenId>& tokens);

  bool empty() const { return tiles_.empty(); }
  std::size_t longest_whole_tile() const;

  // For the encoder, once.
  std::vector<KeyedImage> take_images() { return std::move(images_); }

  // Throws std::runtime_error if they do not fit the layout.
  void set_encoded(std::shared_ptr<const EncodedImages> encoded);

  // The image's token at this index of the prompt.
  const ImageToken* token_at(std::size_t index) const;

  // Where a pass that runs the prompt from `begin` should end in place of `end`, so as to cut no
  // tile that must be whole. It goes past `end` only as far as `most`.
  std::size_t pass_end(std::size_t begin, std::size_t end, std::size_t most) const;

 private:
  struct Tile {
    std::size_t begin;
    std::size_t end;
    std::size_t image;
    std::size_t first;  // Among its image's tokens.
  };

  void add(const Image& image, const ImageEncoder& encoder, const std::string& salt,
           std::vector<TokenId>& tokens);
  const Tile* tile_at(std::size_t index) const;

  std::vector<KeyedImage> images_;
  std::vector<Tile> tiles_;
  bool needs_whole_tiles_ = false;
  std::shared_ptr<const EncodedImages> encoded_;
};

}  // namespace tokendraw::engine
