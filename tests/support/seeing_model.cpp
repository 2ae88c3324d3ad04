#include "support/seeing_model.h"

#include <cstdlib>
#include <thread>

#include "tokendraw/error.h"

namespace tokendraw::test {

std::vector<TokenId> RowEncoder::layout(std::size_t width, std::size_t height) const {
  std::vector<TokenId> ids;
  for (std::size_t row = 0; row < height; ++row) {
    ids.push_back(layout_.opens);
    ids.insert(ids.end(), width, -1);
  }
  ids.push_back(layout_.closes);
  return ids;
}

EncodedImage RowEncoder::encode(const Pixels& pixels, const std::function<bool()>& is_wanted) {
  ++started;
  started.notify_all();
  while (is_held && is_wanted()) std::this_thread::yield();
  EncodedImage image;
  for (std::size_t i = 0; i < pixels.rgb.size(); i += 3) {
    image.embeddings.push_back(static_cast<unsigned char>(pixels.rgb[i]));
  }
  if (image.embeddings[0] == kUnreadableRed) throw InvalidRequest("image", "is damaged");
  const auto width = static_cast<std::uint32_t>(pixels.width);
  for (std::uint32_t i = 0; i < image.embeddings.size(); ++i) {
    image.tokens.push_back({{&image.embeddings[i], 1}, i % width, width});
  }
  return image;
}

std::optional<LogitsView> SeeingModel::forward_with_images(
    std::span<const BatchToken> batch, std::span<const ImageToken* const> images) {
  std::vector<BatchToken> plain(batch.begin(), batch.end());
  std::size_t next = 0, starts = 0, ends = 0;
  for (BatchToken& token : plain) {
    if (token.token >= 0) continue;
    const ImageToken& image = *images[next++];
    token.token = static_cast<TokenId>(image.embedding[0]);
    starts += image.index == 0 ? image.tile_tokens : 0;
    ends += image.index + 1 == image.tile_tokens ? image.tile_tokens : 0;
  }
  if (next != images.size() || (encoder.needs_whole_tiles() && (starts != next || ends != next))) {
    std::abort();
  }
  return forward(plain);
}

}  // namespace tokendraw::test
