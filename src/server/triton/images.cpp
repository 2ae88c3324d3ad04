#include "server/triton/images.h"

#include <fmt/format.h>

#include "chat/image_marks.h"
#include "json/image_json.h"
#include "tokendraw/error.h"

namespace tokendraw::server::triton {
namespace {

// Bounds the work before the engine applies its own limit: a picture may be a single pixel.
constexpr std::size_t kMaxPixelImages = 4096;

std::vector<Image> row_images(const Fields& row) {
  std::vector<Image> images;
  for (std::size_t i = 0; row.image_urls && i < row.image_urls->size(); ++i) {
    const std::string& url = (*row.image_urls)[i];
    if (!url.empty()) images.push_back(image_from_url(url, "image_url_input"));  // Or is padding.
  }
  if (!row.image_pixels) return images;
  if (!images.empty()) throw InvalidRequest("image_bytes_input", "cannot go with image_url_input");
  const auto& [width, height, rgb] = *row.image_pixels;
  const std::size_t size = 3 * width * height;
  if (rgb.size() / size > kMaxPixelImages)
    throw InvalidRequest("image_bytes_input", "has too many images");
  for (std::size_t first = 0; first < rgb.size(); first += size) {
    images.push_back(Image::from_pixels({width, height, rgb.substr(first, size)}));
  }
  return images;
}

}  // namespace

void add_images(const Fields& row, std::string_view placeholder, Request& request) {
  const std::vector<Image> images = row_images(row);
  if (images.empty()) return;
  if (placeholder.empty()) placeholder = "<image>";
  std::vector<std::string_view> texts =
      chat::split_at(std::get<std::string>(request.prompt), placeholder);
  if (texts.size() == 1) texts.insert(texts.begin(), images.size(), "");
  if (texts.size() != images.size() + 1) {
    throw InvalidRequest("text_input", fmt::format("has {} {} times, for {} images", placeholder,
                                                   texts.size() - 1, images.size()));
  }
  MediaPrompt prompt{{std::string(texts[0])}};
  for (std::size_t i = 0; i < images.size(); ++i) {
    prompt.parts.insert(prompt.parts.end(), {images[i], std::string(texts[i + 1])});
  }
  request.prompt = std::move(prompt);
}

}  // namespace tokendraw::server::triton
