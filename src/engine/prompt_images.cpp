#include "engine/prompt_images.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "text/digest.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

void check_images(const MediaPrompt& prompt, const ImageEncoder* encoder,
                  const ImageLimits& limits) {
  using std::to_string;
  std::size_t count = 0;
  for (const auto& part : prompt.parts) {
    const auto* image = std::get_if<Image>(&part);
    if (image == nullptr) continue;
    if (encoder == nullptr) {
      throw InvalidRequest("image", "this model reads no images: it has no projector");
    }
    if (++count > limits.max_images) {
      throw InvalidRequest("image",
                           "a prompt takes at most " + to_string(limits.max_images) + " images");
    }
    if (image->encoded_bytes() > limits.max_image_bytes) {
      throw InvalidRequest("image", "has " + to_string(image->encoded_bytes()) +
                                        " bytes, and the limit is " +
                                        to_string(limits.max_image_bytes));
    }
    if (image->width() > limits.max_image_pixels / image->height()) {
      throw InvalidRequest("image", "has " + to_string(image->width()) + " by " +
                                        to_string(image->height()) + " pixels, and the limit is " +
                                        to_string(limits.max_image_pixels) + " in all");
    }
  }
}

}  // namespace

std::vector<TokenId> without_images(std::span<const TokenId> tokens) {
  std::vector<TokenId> text;
  std::ranges::remove_copy_if(tokens, std::back_inserter(text), is_image_token);
  return text;
}

PromptImages::PromptImages(const MediaPrompt& prompt, bool add_special_tokens,
                           const Tokenizer& tokenizer, const ImageEncoder* encoder,
                           const ImageLimits& limits, const std::string& salt,
                           std::vector<TokenId>& tokens)
    : needs_whole_tiles_(encoder != nullptr && encoder->needs_whole_tiles()) {
  check_images(prompt, encoder, limits);
  const auto append = [&](const std::vector<TokenId>& ids) {
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  };
  for (const auto& part : prompt.parts) {
    const bool adds_special = add_special_tokens && &part == prompt.parts.data();
    if (const auto* text = std::get_if<std::string>(&part)) {
      append(tokenizer.encode(*text, adds_special));
    } else if (const auto* ids = std::get_if<std::vector<TokenId>>(&part)) {
      if (std::ranges::any_of(*ids, is_image_token))
        throw InvalidRequest("prompt", "has a negative id");
      append(*ids);
    } else {
      if (adds_special) append(tokenizer.encode("", true));
      add(std::get<Image>(part), *encoder, salt, tokens);
    }
  }
}

void PromptImages::add(const Image& image, const ImageEncoder& encoder, const std::string& salt,
                       std::vector<TokenId>& tokens) {
  const std::string digest = image.digest();
  std::array<std::uint32_t, 8> words{};
  std::memcpy(words.data(), digest.data(), sizeof words);
  std::size_t count = 0;
  bool is_in_tile = false;
  for (const TokenId id : encoder.layout(image.width(), image.height())) {
    if (is_image_token(id) && !is_in_tile) {
      tiles_.push_back({tokens.size(), tokens.size(), images_.size(), count});
    }
    is_in_tile = is_image_token(id);
    tokens.push_back(is_in_tile ? static_cast<TokenId>(words[count++ % words.size()] | 1U << 31)
                                : id);
    if (is_in_tile) ++tiles_.back().end;
  }
  if (count == 0) throw InvalidRequest("image", "is too small for this model");
  images_.push_back({digest + salt, image});
}

std::size_t PromptImages::longest_whole_tile() const {
  std::size_t longest = 0;
  for (const Tile& tile : tiles_) longest = std::max(longest, tile.end - tile.begin);
  return needs_whole_tiles_ ? longest : 0;
}

void PromptImages::set_encoded(std::shared_ptr<const EncodedImages> encoded) {
  std::vector<std::size_t> counts(encoded->size());
  for (const Tile& tile : tiles_) counts[tile.image] += tile.end - tile.begin;
  if (!std::ranges::equal(counts, *encoded, {}, {},
                          [](const auto& image) { return image->tokens.size(); })) {
    throw std::runtime_error("an image was encoded into other tokens than its layout has");
  }
  encoded_ = std::move(encoded);
}

const PromptImages::Tile* PromptImages::tile_at(std::size_t index) const {
  const auto tile = std::ranges::upper_bound(tiles_, index, {}, &Tile::end);
  return tile != tiles_.end() && tile->begin <= index ? &*tile : nullptr;
}

const ImageToken* PromptImages::token_at(std::size_t index) const {
  const Tile& tile = *tile_at(index);
  return &(*encoded_)[tile.image]->tokens[tile.first + index - tile.begin];
}

std::size_t PromptImages::pass_end(std::size_t begin, std::size_t end, std::size_t most) const {
  const Tile* tile = needs_whole_tiles_ ? tile_at(end) : nullptr;
  if (tile == nullptr || tile->begin == end) return end;
  return tile->begin > begin || tile->end > most ? std::max(begin, tile->begin) : tile->end;
}

}  // namespace tokendraw::engine
