#include "llama/llama_model.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>
#include <vector>

#include "llama/machine.h"
#include "llama/passes.h"
#include "llama/runtime.h"
#include "llama/weights_digest.h"

namespace tokendraw::llama {
namespace {

using Context = std::unique_ptr<llama_context, void (*)(llama_context*)>;
using Batch = std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)>;

// A number for each cell of a sequence, which tells how much two sequences share.
using Cells = std::vector<std::uint32_t>;

constexpr std::int32_t kNoRoom = 1;  // From llama_process, which then has changed nothing.

// The state of one token starts with this much description and no computed number. Among it is
// whether values are transposed, which follows from the back end that libllama chose.
constexpr std::size_t kStateHeadBytes = 40;

class LlamaModel final : public Model {
 public:
  LlamaModel(Weights weights, const std::filesystem::path& file, const ContextPlan& plan)
      : weights_(std::move(weights)),
        file_(std::filesystem::absolute(file)),
        plan_(plan),
        context_(make_context(plan_.params.n_ctx)),
        batch_(make_batch()),
        cells_(limits().max_sequences) {}

  const ModelLimits& limits() const override { return plan_.limits; }

  std::optional<LogitsView> forward(std::span<const BatchToken> batch) override {
    if (batch.empty()) return LogitsView{nullptr, 0, limits().vocab_size};
    check(batch);
    const std::vector<Pass> passes = plan_passes(batch);
    while (!run(batch, passes)) {
      if (llama_n_ctx(context_.get()) >= limits().cache_tokens) return std::nullopt;
      grow();
    }
    for (const BatchToken& token : batch) cells_[token.sequence].push_back(next_cell_++);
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
    copy(from, to, 0, length);
    cells_[to].assign(cells_[from].begin(), cells_[from].begin() + length);
  }

  void truncate(SequenceId sequence, std::size_t length) override {
    if (length >= length_of(sequence)) return;
    if (!llama_memory_seq_rm(memory(), sequence, static_cast<llama_pos>(length), -1)) {
      throw std::runtime_error("libllama cannot cut this model's cache back");
    }
    cells_[sequence].resize(length);
  }

  // Never more than is then left to others, so that several servers can share a machine.
  std::size_t parking_limit(std::size_t parked) override {
    const std::size_t room = parked + available_memory();
    return std::min(plan_.parking_bytes, (room - std::min(room, plan_.host_weight_bytes)) / 2);
  }

  std::string park(SequenceId sequence, std::size_t begin, std::size_t end,
                   SequenceId spare) override {
    if (length_of(spare) != 0 || begin >= end || end > length_of(sequence)) {
      throw std::runtime_error("park needs an empty sequence, and tokens that are cached");
    }
    const Borrowed borrowed(*this, spare);
    copy(sequence, spare, begin, end);
    return state_of(spare);
  }

  void unpark(SequenceId sequence, std::string_view state, std::size_t length,
              SequenceId spare) override {
    if (length_of(spare) != 0) throw std::runtime_error("unpark needs an empty sequence");
    const Borrowed borrowed(*this, spare);
    load(spare, state);
    if (!holds(spare, length_of(sequence), length)) {
      throw std::runtime_error("the parked state lacks the tokens that come next");
    }
    copy(spare, sequence, length_of(sequence), length);
    extend(sequence, length);
  }

  StateFormat state_format() override {
    std::array<std::string, 2> states;
    for (std::int32_t position = 0; position < 2; ++position) {
      const BatchToken token{.position = position, .wants_logits = true};
      forward({&token, 1});
      states.at(position) = save(0);
    }
    truncate(0, 0);
    const std::size_t token_bytes = states[1].size() - states[0].size();
    // libllama has no version of its own to ask for, but is built from one commit with ggml.
    return {.identity = weights_digest(file_) + states[0].substr(0, kStateHeadBytes) +
                        ggml_type_name(plan_.params.type_k) + ' ' + ggml_version() + ' ' +
                        ggml_commit() + ' ' + std::to_string(LLAMA_STATE_SEQ_VERSION) + ' ' +
                        std::to_string(static_cast<int>(plan_.rope)),
            .fixed_bytes = states[0].size() - token_bytes,
            .token_bytes = token_bytes};
  }

  std::string save(SequenceId sequence) override {
    if (length_of(sequence) == 0) throw std::runtime_error("an empty sequence has no state");
    return state_of(sequence);
  }

  void restore(SequenceId to, std::string_view state, std::size_t length, SequenceId from,
               std::size_t shared) override {
    if (length_of(to) != 0 || length > limits().max_seq_len ||
        shared > std::min(length, length_of(from))) {
      throw std::runtime_error(
          "restore needs an empty sequence, and shared tokens that are cached");
    }
    load(to, state);
    if (!holds(to, 0, length) || holds(to, 0, length + 1)) {
      clear(to);
      throw std::runtime_error("cannot restore a saved state: it has another length");
    }
    if (shared > 0) {
      llama_memory_seq_rm(memory(), to, 0, static_cast<llama_pos>(shared));
      share(from, to, shared);
    }
    extend(to, length);
  }

 private:
  // Empties a spare sequence when its use ends.
  class Borrowed {
   public:
    Borrowed(LlamaModel& model, SequenceId spare) : model_(model), spare_(spare) {}
    Borrowed(const Borrowed&) = delete;
    ~Borrowed() { model_.clear(spare_); }

   private:
    LlamaModel& model_;
    SequenceId spare_;
  };

  llama_memory_t memory() const { return llama_get_memory(context_.get()); }

  std::size_t length_of(SequenceId sequence) const {
    if (static_cast<std::size_t>(sequence) >= cells_.size()) {
      throw std::runtime_error("there is no sequence " + std::to_string(sequence));
    }
    return cells_[sequence].size();
  }

  void extend(SequenceId sequence, std::size_t length) {
    while (cells_[sequence].size() < length) cells_[sequence].push_back(next_cell_++);
  }

  void copy(SequenceId from, SequenceId to, std::size_t begin, std::size_t end) {
    llama_memory_seq_cp(memory(), from, to, static_cast<llama_pos>(begin),
                        static_cast<llama_pos>(end));
  }

  void clear(SequenceId sequence) { llama_memory_seq_rm(memory(), sequence, -1, -1); }

  bool holds(SequenceId sequence, std::size_t begin, std::size_t end) const {
    return std::cmp_less_equal(llama_memory_seq_pos_min(memory(), sequence), begin) &&
           std::cmp_greater_equal(llama_memory_seq_pos_max(memory(), sequence) + 1, end);
  }

  Batch make_batch() const { return {llama_batch_ext_init(context_.get()), llama_batch_ext_free}; }

  Context make_context(std::size_t cache_tokens) const {
    llama_context_params params = plan_.params;
    params.n_ctx = cache_tokens;
    Guard guard;
    Context context(llama_init_from_model(weights_.get(), params), llama_free);
    if (!context) {
      throw guard.error("cannot make a cache of " + std::to_string(cache_tokens) + " tokens");
    }
    if (llama_get_memory(context.get()) == nullptr) {
      throw std::runtime_error("the model is not supported: it does not generate text");
    }
    return context;
  }

  // libllama writes to all of a cache when it makes it, and scans all of it to share or truncate.
  // So the cache starts small and doubles. The saved state keeps shared cells shared.
  void grow() {
    Guard guard;
    std::vector<std::uint8_t> state(llama_state_get_size(context_.get()));
    if (llama_state_get_data(context_.get(), state.data(), state.size()) == 0) {
      throw guard.error("cannot save the cache to enlarge it");
    }
    Context larger =
        make_context(std::min(limits().cache_tokens, std::size_t{2} * llama_n_ctx(context_.get())));
    if (llama_state_set_data(larger.get(), state.data(), state.size()) == 0) {
      throw guard.error("cannot enlarge the cache");
    }
    batch_.reset();
    context_ = std::move(larger);
    batch_ = make_batch();
  }

  std::string state_of(SequenceId sequence) {
    Guard guard;
    std::string state(llama_state_seq_get_size(context_.get(), sequence), '\0');
    if (llama_state_seq_get_data(context_.get(), reinterpret_cast<std::uint8_t*>(state.data()),
                                 state.size(), sequence) == 0) {
      throw guard.error("cannot save a sequence's state");
    }
    return state;
  }

  // libllama reports a full cache as it does a bad state, so the cache grows until it is surely not
  // full. A load that fails may leave cells behind, as in a model with two caches.
  void load(SequenceId to, std::string_view state) {
    std::size_t enough = state.size() / plan_.token_bytes + 1;
    for (const Cells& cells : cells_) enough += cells.size();
    for (;; grow()) {
      Guard guard;
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(state.data());
      if (llama_state_seq_set_data(context_.get(), bytes, state.size(), to) == state.size()) return;
      clear(to);
      if (llama_n_ctx(context_.get()) >= std::min(enough, limits().cache_tokens)) {
        throw guard.error("cannot restore a saved state");
      }
    }
  }

  // Checks all that libllama would abort on.
  void check(std::span<const BatchToken> batch) const {
    if (batch.size() > limits().max_batch_tokens) {
      throw std::runtime_error("the batch is larger than max_batch_tokens");
    }
    std::vector<std::size_t> added(cells_.size());
    for (const auto& [token, position, sequence, wants_logits] : batch) {
      const std::size_t cached = length_of(sequence);
      if (static_cast<std::size_t>(token) >= limits().vocab_size) {
        throw std::runtime_error("the token " + std::to_string(token) +
                                 " is not in the vocabulary");
      }
      if (static_cast<std::size_t>(position) != cached + added[sequence]++ ||
          static_cast<std::size_t>(position) >= limits().max_seq_len) {
        throw std::runtime_error("the position " + std::to_string(position) +
                                 " is out of order or beyond max_seq_len");
      }
    }
  }

  std::vector<Pass> plan_passes(std::span<const BatchToken> batch) const {
    std::vector<TokenRun> runs;
    std::vector<bool> has_run(cells_.size());
    bool may_split = plan_.tiles_attention;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const SequenceId sequence = batch[i].sequence;
      if (i == 0 || sequence != batch[i - 1].sequence) {
        may_split &= !has_run[sequence];  // Or its tokens might change order.
        has_run[sequence] = true;
        runs.push_back({.shared = i == 0 ? 0 : shared_cells(batch[i - 1].sequence, sequence)});
      }
      ++runs.back().tokens;
      runs.back().context = batch[i].position + 1;
    }
    if (may_split) return split_into_passes(runs);
    Pass whole(batch.size());
    std::iota(whole.begin(), whole.end(), 0);
    return {whole};
  }

  std::size_t shared_cells(SequenceId one, SequenceId other) const {
    const auto places =
        std::views::iota(std::size_t{0}, std::min(length_of(one), length_of(other)));
    const auto is_shared = [&](std::size_t i) { return cells_[one][i] == cells_[other][i]; };
    return std::ranges::partition_point(places, is_shared) - places.begin();
  }

  // False if the batch does not fit. Unless it succeeds, the cache is as it was.
  bool run(std::span<const BatchToken> batch, const std::vector<Pass>& passes) {
    const auto undo = [&] {
      for (const BatchToken& token : batch) {
        if (std::cmp_not_equal(token.position, length_of(token.sequence))) continue;
        llama_memory_seq_rm(memory(), token.sequence, token.position, -1);
      }
    };
    try {
      for (const Pass& pass : passes) {
        if (!process(batch, pass)) {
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

  bool process(std::span<const BatchToken> batch, const Pass& pass) {
    Guard guard;
    llama_batch_ext_clear(batch_.get());
    for (const std::size_t place : pass) {
      const auto& [token, position, sequence, wants_logits] = batch[place];
      const std::int32_t index = llama_batch_ext_add_token(batch_.get(), sequence, token);
      if (index < 0 || !llama_batch_ext_set_pos(batch_.get(), index, &position) ||
          !llama_batch_ext_set_output_logits(batch_.get(), index, wants_logits)) {
        throw guard.error("libllama refused a token of the batch");
      }
    }
    const std::int32_t status =
        llama_process(context_.get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get());
    if (status != 0 && status != kNoRoom) throw guard.error("the forward pass failed");
    return status == 0;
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
  Batch batch_;
  std::vector<Cells> cells_;  // By sequence.
  std::uint32_t next_cell_ = 0;
  std::vector<float> logits_;  // Of a batch that took several passes.
};

}  // namespace

std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const ContextPlan& plan) {
  return std::make_shared<LlamaModel>(std::move(weights), file, plan);
}

}  // namespace tokendraw::llama
