#include "llama/llama_model.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>
#include <vector>

#include "llama/context.h"
#include "llama/machine.h"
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

// The state of one token starts with this much description and no computed number. Among it is
// whether values are transposed, which follows from the back end that libllama chose.
constexpr std::size_t kStateHeadBytes = 40;

class LlamaModel final : public Model {
 public:
  LlamaModel(Weights weights, const std::filesystem::path& file, const ContextPlan& plan)
      : weights_(std::move(weights)),
        file_(std::filesystem::absolute(file)),
        plan_(plan),
        context_(weights_.get(), plan_),
        cells_(limits().max_sequences) {}

  const ModelLimits& limits() const override { return plan_.limits; }

  std::optional<LogitsView> forward(std::span<const BatchToken> batch) override {
    if (batch.empty()) return LogitsView{nullptr, 0, limits().vocab_size};
    check(batch);
    const std::vector<Pass> passes = plan_passes(batch);
    while (!run(batch, passes)) {
      if (!context_.grow()) return std::nullopt;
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
    const SpareInUse in_use{context_, spare};
    copy(sequence, spare, begin, end);
    return context_.state_of(spare);
  }

  void unpark(SequenceId sequence, std::string_view state, std::size_t length,
              SequenceId spare) override {
    if (length_of(spare) != 0) throw std::runtime_error("unpark needs an empty sequence");
    const SpareInUse in_use{context_, spare};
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
    return context_.state_of(sequence);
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
      context_.clear(to);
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
  struct SpareInUse {
    Context& context;
    SequenceId spare;
    ~SpareInUse() { context.clear(spare); }
  };

  llama_memory_t memory() const { return context_.memory(); }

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

  bool holds(SequenceId sequence, std::size_t begin, std::size_t end) const {
    return std::cmp_less_equal(llama_memory_seq_pos_min(memory(), sequence), begin) &&
           std::cmp_greater_equal(llama_memory_seq_pos_max(memory(), sequence) + 1, end);
  }

  void load(SequenceId to, std::string_view state) {
    std::size_t cached = 0;
    for (const Cells& cells : cells_) cached += cells.size();
    context_.load(to, state, cached);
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
      ++spans.back().tokens;
      spans.back().context = batch[i].position + 1;
    }
    if (may_split) return split_into_passes(spans);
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
        if (!context_.process(batch, pass)) {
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
  std::uint32_t next_cell_ = 0;
  std::vector<float> logits_;  // Of a batch that took several passes.
  std::size_t room_ = 0;       // Bytes that were free or parked at the last check.
  Clock::time_point next_memory_check_;
};

}  // namespace

std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const ContextPlan& plan) {
  return std::make_shared<LlamaModel>(std::move(weights), file, plan);
}

}  // namespace tokendraw::llama
