#include <png.h>

#include <algorithm>
#include <array>
#include <memory>

#include "image/formats.h"
#include "tokendraw/error.h"

namespace tokendraw::image {
namespace {

// The chunks that make the picture. libpng would inflate the others, such as comments, with the
// header, and a small file of them can take gigabytes.
std::string picture_chunks(std::string_view bytes) {
  constexpr std::size_t kSignature = 8, kFraming = 12;  // A chunk's length, type and checksum.
  constexpr std::array<std::string_view, 5> kKept{"IHDR", "PLTE", "tRNS", "IDAT", "IEND"};
  std::string kept(bytes.substr(0, kSignature));
  for (std::size_t at = kSignature, size = 0; at + kFraming <= bytes.size(); at += size) {
    size = kFraming + png_get_uint_32(reinterpret_cast<png_const_bytep>(&bytes[at]));
    if (std::ranges::count(kKept, bytes.substr(at + 4, 4)) > 0) kept += bytes.substr(at, size);
  }
  return kept;
}

}  // namespace

Pixels read_png(std::string_view file, bool wants_pixels) {
  const std::string bytes = picture_chunks(file);
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> freed(&png, png_image_free);
  const auto check = [&](int succeeded) {
    if (succeeded == 0)
      throw InvalidRequest("image", "is a damaged PNG: " + std::string(png.message));
  };
  check(png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()));
  Pixels pixels{png.width, png.height};
  if (!wants_pixels) return pixels;

  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // As viewers take it, and not as linear light.
  const std::size_t count = pixels.width * pixels.height;
  std::string& values = pixels.rgb;
  values.resize(4 * count);
  check(png_image_finish_read(&png, nullptr, values.data(), 0, nullptr));
  // libpng would blend in linear light, unlike the pipelines that models are trained with.
  for (std::size_t i = 0; i < count; ++i) {
    const unsigned alpha = static_cast<unsigned char>(values[4 * i + 3]);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      const unsigned value = static_cast<unsigned char>(values[4 * i + channel]);
      values[3 * i + channel] =
          static_cast<char>((value * alpha + 255 * (255 - alpha) + 127) / 255);
    }
  }
  values.resize(3 * count);
  return pixels;
}

}  // namespace tokendraw::image
