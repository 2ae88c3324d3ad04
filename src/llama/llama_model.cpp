#include "llama/llama_model.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "llama/sequence_cache.h"

namespace tokendraw::llama {
namespace {

class LlamaModel final : public SequenceCache {
 public:
  LlamaModel(Weights weights, const std::filesystem::path& file, const ContextPlan& plan,
             std::unique_ptr<ImageEncoder> encoder)
      : SequenceCache(std::move(weights), file, plan), encoder_(std::move(encoder)) {}

  ImageEncoder* image_encoder() override { return encoder_.get(); }

  std::optional<LogitsView> forward(std::span<const BatchToken> batch) override {
    return forward_with_images(batch, {});
  }

  std::optional<LogitsView> forward_with_images(std::span<const BatchToken> batch,
                                                std::span<const ImageToken* const> tiles) override {
    if (batch.empty()) return LogitsView{nullptr, 0, limits().vocab_size};
    const std::vector<const ImageToken*> images = match_images(batch, tiles);
    check(batch, images);
    auto [passes, padding] =
        images.empty() ? plan_passes(batch) : std::pair(split_at_tiles(images), std::size_t{0});
    if (layout().format.window > 0) {
      passes =
          split_into_micro_batches(batch, passes, plan_.params.n_ubatch, layout().is_recurrent);
    }
    if (!run(batch, images, passes, padding)) return std::nullopt;
    for (const BatchToken& token : batch) {
      // Tokens that libllama runs at once take no cell that any of them needs.
      if (passes.size() == 1) update_reach(token.sequence);
      extend(token.sequence, token.position + 1);
      if (layout().is_recurrent) set_whole(token.sequence);
    }
    const std::size_t rows = std::ranges::count_if(batch, &BatchToken::wants_logits);
    if (rows == 0) return LogitsView{nullptr, 0, limits().vocab_size};
    // libllama keeps the wanted rows of a pass side by side, in its order.
    return LogitsView{passes.size() == 1 ? llama_get_logits(context_.get()) : logits_.data(), rows,
                      limits().vocab_size};
  }

 private:
  // An entry for each token of the batch, or none if it is all text.
  std::vector<const ImageToken*> match_images(std::span<const BatchToken> batch,
                                              std::span<const ImageToken* const> tiles) const {
    if (tiles.empty()) return {};
    const auto is_image = [](const BatchToken& token) { return token.token < 0; };
    if (!encoder_ || std::cmp_not_equal(std::ranges::count_if(batch, is_image), tiles.size())) {
      throw std::runtime_error("the batch's images do not match its negative ids");
    }
    const auto is_long = [this](const ImageToken* image) {
      return image->tile_tokens > plan_.params.n_ubatch;
    };
    if (encoder_->needs_whole_tiles() && std::ranges::any_of(tiles, is_long)) {
      throw std::runtime_error("a tile that must be whole has more tokens than a micro-batch");
    }
    // Reach takes positions for indices.
    if (tiles[0]->grid_positions > 0 && layout().format.window > 0) {
      throw std::runtime_error("a sliding window does not work with tiles in a grid");
    }
    std::vector<const ImageToken*> images(batch.size());
    for (std::size_t place = 0, next = 0; place < batch.size(); ++place) {
      if (is_image(batch[place])) images[place] = tiles[next++];
    }
    return images;
  }

  // The batch with libllama's positions in place of indices.
  std::vector<BatchToken> place(std::span<const BatchToken> batch,
                                std::span<const ImageToken* const> images) {
    std::vector<BatchToken> placed(batch.begin(), batch.end());
    for (std::size_t i = 0; i < placed.size(); ++i) {
      Positions& positions = positions_[batch[i].sequence];
      const ImageToken* image = images.empty() ? nullptr : images[i];
      if (image && image->index == 0 && image->grid_positions > 0)
        positions.add_grid(batch[i].position, *image);
      placed[i].position = static_cast<std::int32_t>(positions.of(batch[i].position));
    }
    return placed;
  }

  // Checks all that libllama would abort on.
  void check(std::span<const BatchToken> batch, std::span<const ImageToken* const> images) const {
    if (batch.size() > limits().max_batch_tokens) {
      throw std::runtime_error("the batch is larger than max_batch_tokens");
    }
    std::vector<std::size_t> added(limits().max_sequences);
    for (const auto& [token, position, sequence, wants_logits] : batch) {
      const std::size_t cached = length_of(sequence);
      if ((token >= 0 || images.empty()) &&
          static_cast<std::size_t>(token) >= limits().vocab_size) {
        throw std::runtime_error("the token " + std::to_string(token) +
                                 " is not in the vocabulary");
      }
      if (static_cast<std::size_t>(position) != cached + added[sequence]++ ||
          static_cast<std::size_t>(position) >= limits().max_seq_len) {
        throw std::runtime_error("the position " + std::to_string(position) +
                                 " is out of order or beyond max_seq_len");
      }
      if (!reaches_[sequence].covers(cached)) {
        throw std::runtime_error("the sequence cannot go on: its state was lost or cut away");
      }
    }
  }

  // The passes, and the padding of a lone one.
  std::pair<std::vector<Pass>, std::size_t> plan_passes(std::span<const BatchToken> batch) const {
    std::vector<TokenSpan> spans;
    std::vector<bool> has_span(limits().max_sequences);
    bool may_split = plan_.tiles_attention;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const SequenceId sequence = batch[i].sequence;
      if (i == 0 || sequence != batch[i - 1].sequence) {
        may_split &= !has_span[sequence];  // Or its tokens might change order.
        has_span[sequence] = true;
        spans.push_back({.shared = i == 0 ? 0 : shared_cells(batch[i - 1].sequence, sequence)});
      }
      // A later pass could take the cells that a draft needs to be taken back.
      may_split &= !(layout().forgets() && spans.back().tokens > 0 && batch[i - 1].wants_logits);
      ++spans.back().tokens;
      spans.back().context = batch[i].position + 1;
    }
    if (may_split) {
      const std::size_t padding = padding_for(spans, plan_.weights_per_lane);
      // Padding is taken back, and a learned position embedding ends with the context.
      const bool may_pad =
          plan_.pads_tiles && spans.back().context + padding <= limits().max_seq_len;
      return {split_into_passes(spans), may_pad ? padding : 0};
    }
    Pass whole(batch.size());
    std::iota(whole.begin(), whole.end(), 0);
    return {{whole}, 0};
  }

  // False if the batch does not fit. Unless it succeeds, each sequence has the tokens that it had,
  // though the model may have forgotten what one needs to go on.
  bool run(std::span<const BatchToken> batch, std::span<const ImageToken* const> images,
           const std::vector<Pass>& passes, std::size_t padding) {
    const std::vector<BatchToken> placed = place(batch, images);
    const auto undo = [&] {
      for (const auto& [token, position, sequence, wants_logits] : batch) {
        if (std::cmp_not_equal(position, length_of(sequence))) continue;
        const Positions& positions = positions_[sequence];
        const bool is_in_grid =
            position > 0 && positions.of(position) == positions.of(position - 1);
        positions_[sequence].cut(position);
        // libllama cannot tell the cells of a grid apart, so part of one cannot be taken back.
        if (is_in_grid) lose(sequence);
        if (ends_at(sequence, position)) continue;
        // libllama kept only what the tokens that it ran need.
        reaches_[sequence].update(context_.first_position(sequence), layout().format.window,
                                  position + batch.size());
        cut(sequence, position);
      }
    };
    try {
      for (const Pass& pass : passes) {
        const bool is_causal = images.empty() || !images[pass[0]] || !encoder_->needs_whole_tiles();
        for (const auto make_room = room_maker(batch.size());
             !context_.process(placed, images, pass, is_causal, padding);) {
          if (make_room()) continue;
          undo();
          return false;
        }
        if (passes.size() > 1) gather_logits(batch, pass);
      }
    } catch (...) {
      undo();
      throw;
    }
    return true;
  }

  // Copies the rows of the last pass to their places among those of the whole batch.
  void gather_logits(std::span<const BatchToken> batch, const Pass& pass) {
    const std::size_t width = limits().vocab_size;
    std::size_t row = 0;
    std::int32_t index = 0;
    for (std::size_t place = 0; place <= pass.back(); ++place) {
      if (place == pass[index]) {
        if (batch[place].wants_logits) {
          logits_.resize(std::max(logits_.size(), (row + 1) * width));
          std::copy_n(llama_get_logits_ith(context_.get(), index), width, &logits_[row * width]);
        }
        ++index;
      }
      row += batch[place].wants_logits ? 1 : 0;
    }
  }

  std::unique_ptr<ImageEncoder> encoder_;
  std::vector<float> logits_;  // Of a batch that took several passes.
};

}  // namespace

std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const ContextPlan& plan, std::unique_ptr<ImageEncoder> encoder) {
  return std::make_shared<LlamaModel>(std::move(weights), file, plan, std::move(encoder));
}

}  // namespace tokendraw::llama
