#include "llama/llama_model.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>
#include <vector>

#include "llama/context.h"
#include "llama/machine.h"
#include "llama/positions.h"
#include "llama/reach.h"
#include "llama/weights_digest.h"

namespace tokendraw::llama {
namespace {

using Clock = std::chrono::steady_clock;

// libllama does not say which cache cells two sequences share, so each cell gets a number when its
// token is added, and sharing copies the numbers. Equal numbers form a common prefix:
//
//   sequence 0   0 1 2 3 6
//   sequence 1   0 1 2 4 5 7     shares three cells with sequence 0
using Cells = std::vector<std::uint32_t>;

// Free memory is read from several of the kernel's files, which is too slow for every eviction.
constexpr std::chrono::milliseconds kMemoryCheckPeriod{250};

class LlamaModel final : public Model {
 public:
  LlamaModel(Weights weights, const std::filesystem::path& file, const ContextPlan& plan,
             std::unique_ptr<ImageEncoder> encoder)
      : weights_(std::move(weights)),
        file_(std::filesystem::absolute(file)),
        plan_(plan),
        context_(weights_.get(), plan_.params, plan_.most_cells),
        cells_(limits().max_sequences),
        reaches_(limits().max_sequences),
        positions_(limits().max_sequences),
        encoder_(std::move(encoder)) {}

  const ModelLimits& limits() const override { return plan_.limits; }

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

  void share(SequenceId from, SequenceId to, std::size_t length) override {
    if (length_of(to) != 0 || length > length_of(from)) {
      throw std::runtime_error("share needs an empty sequence, and tokens that are cached");
    }
    if (length == 0) return;
    update_reach(from);
    context_.copy(from, to, 0, positions_[from].of(length));
    positions_[to] = positions_[from];
    positions_[to].cut(length);
    cells_[to].assign(cells_[from].begin(), cells_[from].begin() + length);
    reaches_[to] = reaches_[from];
    if (!reaches_[to].covers(length)) lose(to);
  }

  void truncate(SequenceId sequence, std::size_t length) override {
    if (length >= length_of(sequence)) return;
    update_reach(sequence);
    cut(sequence, length);
  }

  std::size_t resumable(SequenceId sequence, std::size_t length) override {
    length = std::min(length, length_of(sequence));
    update_reach(sequence);
    return reaches_[sequence].covers(length) ? length : 0;
  }

  std::string checkpoint(SequenceId sequence) override {
    return state_of(sequence, Part::checkpoint);
  }

  void resume(SequenceId sequence, std::string_view checkpoint) override {
    const std::size_t length = length_of(sequence);
    if (!layout().forgets()) throw std::runtime_error("this model has no checkpoints");
    reaches_[sequence] = Reach::lost();
    load(sequence, checkpoint, Part::checkpoint, std::min(length, layout().format.window));
    if (!ends_at(sequence, length)) {
      throw std::runtime_error("cannot resume from a checkpoint: it has another length");
    }
    set_whole(sequence);
  }

  // Half of what is free, so that several servers can share a machine. Parking only moves bytes
  // from free to parked, so their sum stays true between checks.
  std::size_t parking_limit(std::size_t parked) override {
    if (const auto now = Clock::now(); now >= next_memory_check_) {
      next_memory_check_ = now + kMemoryCheckPeriod;
      room_ = parked + available_memory();
    }
    return std::min(plan_.parking_bytes, (room_ - std::min(room_, plan_.host_weight_bytes)) / 2);
  }

  std::string park(SequenceId sequence, std::size_t begin, std::size_t end,
                   SequenceId spare) override {
    if (length_of(spare) != 0 || begin >= end || end > length_of(sequence)) {
      throw std::runtime_error("park needs an empty sequence, and tokens that are cached");
    }
    if (!positions_[sequence].are_indices(end)) {
      throw std::runtime_error("a tile in a grid cannot be parked");
    }
    const SpareInUse in_use{context_, spare};
    context_.copy(sequence, spare, begin, end);
    // What the model forgets belongs in checkpoints, and is far larger.
    if (layout().format.window > 0) load(spare, layout().least_window, Part::checkpoint, 1);
    drop_recurrent_state(spare);
    return context_.state_of(spare, Part::whole);
  }

  void unpark(SequenceId sequence, std::string_view state, std::size_t length,
              SequenceId spare) override {
    if (length_of(spare) != 0) throw std::runtime_error("unpark needs an empty sequence");
    const SpareInUse in_use{context_, spare};
    const StateFormat& format = layout().format;
    const std::size_t bytes = state.size() - std::min(state.size(), format.window_token_bytes);
    load(spare, state, Part::whole, bytes / std::max<std::size_t>(format.token_bytes, 1) + 1);
    // Of a model that forgets, libllama tells only the positions that were left out.
    if (!layout().forgets() &&
        (std::cmp_greater(context_.first_position(spare), length_of(sequence)) ||
         std::cmp_less(context_.last_position(spare) + 1, length))) {
      throw std::runtime_error("the parked state lacks the tokens that come next");
    }
    context_.copy(spare, sequence, length_of(sequence), length);
    extend(sequence, length);
    if (layout().forgets()) lose(sequence);
  }

  StateFormat state_format() override {
    StateFormat format = measure_layout(context_).format;
    // libllama has no version of its own to ask for, but is built from one commit with ggml.
    format.identity = weights_digest(file_) + format.identity +
                      ggml_type_name(plan_.params.type_k) + ' ' + ggml_version() + ' ' +
                      ggml_commit() + ' ' + std::to_string(LLAMA_STATE_SEQ_VERSION) + ' ' +
                      std::to_string(static_cast<int>(plan_.rope));
    return format;
  }

  std::string save(SequenceId sequence) override { return state_of(sequence, Part::whole); }

  void restore(SequenceId to, std::string_view state, std::size_t length, SequenceId from,
               std::size_t shared) override {
    if (length_of(to) != 0 || length > limits().max_seq_len ||
        shared > std::min(length, length_of(from))) {
      throw std::runtime_error(
          "restore needs an empty sequence, and shared tokens that are cached");
    }
    load(to, state, Part::whole, length);
    try {
      if (!std::cmp_equal(context_.last_position(to) + 1, length)) {
        throw std::runtime_error("cannot restore a saved state: it has another length");
      }
      const bool needs_checkpoint = shared > 0 && layout().forgets();
      const std::string own = needs_checkpoint ? context_.state_of(to, Part::checkpoint) : "";
      if (shared > 0) {
        context_.remove(to, 0, shared);
        share(from, to, shared);
      }
      extend(to, length);
      needs_checkpoint ? resume(to, own) : set_whole(to);
    } catch (...) {
      cut(to, 0);
      throw;
    }
  }

 private:
  // Empties a spare sequence when its use ends.
  struct SpareInUse {
    Context& context;
    SequenceId spare;
    ~SpareInUse() { context.clear(spare); }
  };

  const CacheLayout& layout() const { return plan_.layout; }

  std::size_t length_of(SequenceId sequence) const {
    if (static_cast<std::size_t>(sequence) >= cells_.size()) {
      throw std::runtime_error("there is no sequence " + std::to_string(sequence));
    }
    return cells_[sequence].size();
  }

  bool ends_at(SequenceId sequence, std::size_t length) const {
    return std::cmp_equal(context_.last_position(sequence) + 1,
                          length == 0 ? 0 : positions_[sequence].of(length - 1) + 1);
  }

  void extend(SequenceId sequence, std::size_t length) {
    while (cells_[sequence].size() < length) cells_[sequence].push_back(next_cell_++);
  }

  void update_reach(SequenceId sequence) {
    const std::size_t window = layout().format.window;
    if (window == 0 || length_of(sequence) == 0) return;
    reaches_[sequence].update(context_.first_position(sequence), window, length_of(sequence));
  }

  // It can go on from its end, and if the model forgets, from nowhere before.
  void set_whole(SequenceId sequence) {
    if (!layout().forgets()) return;
    const llama_pos first = layout().is_recurrent ? -1 : context_.first_position(sequence);
    reaches_[sequence] = first == 0 ? Reach() : Reach(length_of(sequence), first);
  }

  void lose(SequenceId sequence) {
    reaches_[sequence] = Reach::lost();
    drop_recurrent_state(sequence);
  }

  void drop_recurrent_state(SequenceId sequence) {
    if (layout().is_recurrent) load(sequence, layout().no_state, Part::checkpoint, 0);
  }

  void cut(SequenceId sequence, std::size_t length) {
    if (length == 0) {
      context_.clear(sequence);
      reaches_[sequence] = {};
    } else {
      if (layout().is_recurrent || !reaches_[sequence].covers(length)) lose(sequence);
      context_.remove(sequence, positions_[sequence].of(length));
    }
    positions_[sequence].cut(length);
    cells_[sequence].resize(length);
  }

  std::string state_of(SequenceId sequence, Part part) {
    if (resumable(sequence, length_of(sequence)) == 0) {
      throw std::runtime_error("a sequence that is empty, or cannot go on, has no state");
    }
    return context_.state_of(sequence, part);
  }

  // The state has at most `tokens`.
  void load(SequenceId to, std::string_view state, Part part, std::size_t tokens) {
    context_.load(to, state, part, room_maker(tokens));
  }

  // To call each time that libllama has no room for some more tokens. It returns false once nothing
  // more can be done.
  std::function<bool()> room_maker(std::size_t tokens) {
    return [this, tokens, has_trimmed = false]() mutable {
      const bool has_cells = cells_needed() + tokens <= context_.cells();
      return has_cells ? !std::exchange(has_trimmed, true) && trim_windows() : context_.grow();
    };
  }

  // With full attention, or if more, with each sequence's window apart from the others'.
  std::size_t cells_needed() const {
    std::size_t cells = 0, window_cells = 0;
    for (SequenceId id = 0; std::cmp_less(id, cells_.size()); ++id) {
      std::size_t shared = 0;
      for (SequenceId other = 0; other < id && shared < length_of(id); ++other) {
        shared = std::max(shared, shared_cells(id, other));
      }
      cells += length_of(id) - shared;
      window_cells += std::min(length_of(id), layout().format.window);
    }
    return std::max(cells, window_cells);
  }

  // libllama reuses no cell that two sequences hold, even when it has left both their windows. A
  // checkpoint has only the window, so loading its own frees a sequence of them.
  bool trim_windows() {
    const std::size_t window = layout().format.window;
    std::vector<std::pair<SequenceId, std::string>> waiting;
    for (SequenceId id = 0; window > 0 && std::cmp_less(id, cells_.size()); ++id) {
      const std::size_t held = context_.last_position(id) - context_.first_position(id) + 1;
      if ((layout().is_recurrent ? length_of(id) : held) <= window) continue;
      std::string own = context_.state_of(id, Part::checkpoint);
      if (!context_.try_load(id, own, Part::checkpoint)) waiting.emplace_back(id, std::move(own));
    }
    // These had no room until the others let go as well.
    std::vector<Reach> kept;
    kept.reserve(waiting.size());
    for (const auto& [id, own] : waiting)
      kept.push_back(std::exchange(reaches_[id], Reach::lost()));
    for (std::size_t i = 0; i < waiting.size(); ++i) {
      context_.load(waiting[i].first, waiting[i].second, Part::checkpoint,
                    [&] { return context_.grow(); });
      reaches_[waiting[i].first] = kept[i];
    }
    return window > 0;
  }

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
    std::vector<std::size_t> added(cells_.size());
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
    std::vector<bool> has_span(cells_.size());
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
          !layout().forgets() && spans.back().context + padding <= limits().max_seq_len;
      return {split_into_passes(spans), may_pad ? padding : 0};
    }
    Pass whole(batch.size());
    std::iota(whole.begin(), whole.end(), 0);
    return {{whole}, 0};
  }

  std::size_t shared_cells(SequenceId one, SequenceId other) const {
    const auto places =
        std::views::iota(std::size_t{0}, std::min(length_of(one), length_of(other)));
    const auto is_shared = [&](std::size_t i) { return cells_[one][i] == cells_[other][i]; };
    return std::ranges::partition_point(places, is_shared) - places.begin();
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

  Weights weights_;
  std::filesystem::path file_;
  ContextPlan plan_;
  Context context_;
  std::vector<Cells> cells_;  // By sequence.
  std::vector<Reach> reaches_;
  std::vector<Positions> positions_;
  std::unique_ptr<ImageEncoder> encoder_;
  std::uint32_t next_cell_ = 0;
  std::vector<float> logits_;  // Of a batch that took several passes.
  std::size_t room_ = 0;       // Bytes that were free or parked at the last check.
  Clock::time_point next_memory_check_;
};

}  // namespace

std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const ContextPlan& plan, std::unique_ptr<ImageEncoder> encoder) {
  return std::make_shared<LlamaModel>(std::move(weights), file, plan, std::move(encoder));
}

}  // namespace tokendraw::llama
