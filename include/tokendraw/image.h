// Images in a prompt. An Image is cheap to make and to copy: only its header is read until an
// engine needs its pixels, by which time its size has passed the engine's ImageLimits.
//
//   const MediaPrompt prompt{{"Describe ", Image::from_encoded(bytes_of_a_jpeg), " in a word:"}};
//   Generation generation = engine.submit({.prompt = prompt});
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

struct Pixels {
  std::size_t width = 0;
  std::size_t height = 0;
  std::string rgb;  ///< Rows from the top, with three bytes for each pixel.
};

/// Never changes, so it is safe to share between threads. Its methods throw
/// InvalidRequest("image").
class Image {
 public:
  /// From the bytes of a PNG or a JPEG file.
  static Image from_encoded(std::string bytes);
  static Image from_pixels(Pixels pixels);

  /// As it is shown, after the rotation that a camera may have noted.
  std::size_t width() const;
  std::size_t height() const;

  /// The size of its file, or 0 if it was made from pixels.
  std::size_t encoded_bytes() const;

  /// A SHA-256 of what it was made from, worked out at each call.
  std::string digest() const;

  /// Upright, and over white where it is transparent. It takes memory for every pixel.
  Pixels decode() const;

 private:
  struct Source;
  explicit Image(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const Source> source_;
};

/// A prompt with images in it. The model adds its own tokens around each image.
struct MediaPrompt {
  /// Texts, token ids and images, in order. `add_special_tokens` applies to a first part of text.
  std::vector<std::variant<std::string, std::vector<TokenId>, Image>> parts;
};

/// What a request's images may cost. All but the last are checked before any image is decoded.
struct ImageLimits {
  /// The most images in a prompt.
  std::size_t max_images = 32;

  /// The largest file of an image.
  std::size_t max_image_bytes = 64 << 20;

  /// The most pixels in an image.
  std::size_t max_image_pixels = 64'000'000;

  /// Memory for the encoded images that were used last. The option is `image_cache_bytes`.
  std::size_t cache_bytes = 256 << 20;
};

}  // namespace tokendraw
