#include "llama/llama_model.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "llama/context_plan.h"
#include "llama/runtime.h"
#include "llama/weights_digest.h"

namespace tokendraw::llama {
namespace {

using Context = std::unique_ptr<llama_context, void (*)(llama_context*)>;

constexpr std::int32_t kNoRoom = 1;  // From llama_decode, which then has changed nothing.

// The state of one token starts with this much description and no computed number. Among it is
// whether values are transposed, which follows from the back end that libllama chose.
constexpr std::size_t kStateHeadBytes = 40;

class LlamaModel final : public Model {
 public:
  LlamaModel(Weights weights, const std::filesystem::path& file, const LoadOptions& options)
      : weights_(std::move(weights)),
        file_(std::filesystem::absolute(file)),
        plan_(plan_context(weights_.get(), options)),
        context_(make_context(plan_.params.n_ctx)),
        lengths_(limits().max_sequences) {}

  const ModelLimits& limits() const override { return plan_.limits; }

  std::optional<LogitsView> forward(std::span<const BatchToken> batch) override {
    if (batch.empty()) return LogitsView{nullptr, 0, limits().vocab_size};
    stage(batch);
    while (!decode()) {
      if (llama_n_ctx(context_.get()) >= limits().cache_tokens) return std::nullopt;
      grow();
    }
    lengths_.swap(staged_lengths_);
    // libllama keeps the wanted rows side by side, in batch order.
    const auto rows = static_cast<std::size_t>(std::ranges::count(wants_logits_, 1));
    return LogitsView{rows > 0 ? llama_get_logits(context_.get()) : nullptr, rows,
                      limits().vocab_size};
  }

  void share(SequenceId from, SequenceId to, std::size_t length) override {
    if (length_of(to) != 0 || length > length_of(from)) {
      throw std::runtime_error("share needs an empty sequence, and tokens that are cached");
    }
    if (length == 0) return;
    llama_memory_seq_cp(memory(), from, to, 0, static_cast<llama_pos>(length));
    lengths_[to] = length;
  }

  void truncate(SequenceId sequence, std::size_t length) override {
    if (length >= length_of(sequence)) return;
    if (!llama_memory_seq_rm(memory(), sequence, static_cast<llama_pos>(length), -1)) {
      throw std::runtime_error("libllama cannot cut this model's cache back");
    }
    lengths_[sequence] = length;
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
                        ggml_commit() + ' ' + std::to_string(LLAMA_STATE_SEQ_VERSION),
            .fixed_bytes = states[0].size() - token_bytes,
            .token_bytes = token_bytes};
  }

  std::string save(SequenceId sequence) override {
    if (length_of(sequence) == 0) throw std::runtime_error("an empty sequence has no state");
    Guard guard;
    std::string state(llama_state_seq_get_size(context_.get(), sequence), '\0');
    if (llama_state_seq_get_data(context_.get(), reinterpret_cast<std::uint8_t*>(state.data()),
                                 state.size(), sequence) == 0) {
      throw guard.error("cannot save a sequence's state");
    }
    return state;
  }

  void restore(SequenceId to, std::string_view state, std::size_t length, SequenceId from,
               std::size_t shared) override {
    if (length_of(to) != 0 || length > limits().max_seq_len ||
        shared > std::min(length, length_of(from))) {
      throw std::runtime_error(
          "restore needs an empty sequence, and shared tokens that are cached");
    }
    // libllama reports a full cache as it does a bad state. With this many cells it is not full.
    const std::size_t enough =
        std::min(limits().cache_tokens, std::reduce(lengths_.begin(), lengths_.end(), length));
    for (;; grow()) {
      Guard guard;
      if (load(to, state, length)) break;
      if (llama_n_ctx(context_.get()) >= enough) throw guard.error("cannot restore a saved state");
    }
    if (shared > 0) {
      llama_memory_seq_rm(memory(), to, 0, static_cast<llama_pos>(shared));
      llama_memory_seq_cp(memory(), from, to, 0, static_cast<llama_pos>(shared));
    }
    lengths_[to] = length;
  }

 private:
  llama_memory_t memory() const { return llama_get_memory(context_.get()); }

  std::size_t length_of(SequenceId sequence) const {
    if (static_cast<std::size_t>(sequence) >= lengths_.size()) {
      throw std::runtime_error("there is no sequence " + std::to_string(sequence));
    }
    return lengths_[sequence];
  }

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
    context_ = std::move(larger);
  }

  // A load that fails may leave cells behind, as in a model with two caches, so they are removed.
  bool load(SequenceId to, std::string_view state, std::size_t length) {
    const std::size_t read = llama_state_seq_set_data(
        context_.get(), reinterpret_cast<const std::uint8_t*>(state.data()), state.size(), to);
    if (read == state.size() && llama_memory_seq_pos_min(memory(), to) == 0 &&
        llama_memory_seq_pos_max(memory(), to) + 1 == static_cast<llama_pos>(length)) {
      return true;
    }
    llama_memory_seq_rm(memory(), to, -1, -1);
    return false;
  }

  // Checks all that libllama would abort on, and lays the batch out in columns.
  void stage(std::span<const BatchToken> batch) {
    if (batch.size() > limits().max_batch_tokens) {
      throw std::runtime_error("the batch is larger than max_batch_tokens");
    }
    staged_lengths_ = lengths_;
    tokens_.resize(batch.size());
    positions_.resize(batch.size());
    sequences_.resize(batch.size());
    sequence_lists_.resize(batch.size());
    list_lengths_.resize(batch.size(), 1);
    wants_logits_.resize(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const auto& [token, position, sequence, wants_logits] = batch[i];
      length_of(sequence);
      if (static_cast<std::size_t>(token) >= limits().vocab_size) {
        throw std::runtime_error("the token " + std::to_string(token) +
                                 " is not in the vocabulary");
      }
      if (static_cast<std::size_t>(position) != staged_lengths_[sequence]++ ||
          static_cast<std::size_t>(position) >= limits().max_seq_len) {
        throw std::runtime_error("the position " + std::to_string(position) +
                                 " is out of order or beyond max_seq_len");
      }
      tokens_[i] = token;
      positions_[i] = position;
      sequences_[i] = sequence;
      sequence_lists_[i] = &sequences_[i];
      wants_logits_[i] = wants_logits ? 1 : 0;
    }
  }

  // False if the staged batch does not fit. Unless it succeeds, the cache is as it was.
  bool decode() {
    Guard guard;
    try {
      const std::int32_t status =
          llama_decode(context_.get(), {static_cast<std::int32_t>(tokens_.size()), tokens_.data(),
                                        nullptr, positions_.data(), list_lengths_.data(),
                                        sequence_lists_.data(), wants_logits_.data()});
      if (status != 0 && status != kNoRoom) throw guard.error("the forward pass failed");
      return status == 0;
    } catch (...) {
      for (const SequenceId sequence : sequences_) {
        llama_memory_seq_rm(memory(), sequence, static_cast<llama_pos>(lengths_[sequence]), -1);
      }
      throw;
    }
  }

  Weights weights_;
  std::filesystem::path file_;
  ContextPlan plan_;
  Context context_;
  std::vector<std::size_t> lengths_;

  std::vector<std::size_t> staged_lengths_;
  std::vector<llama_token> tokens_;
  std::vector<llama_pos> positions_;
  std::vector<llama_seq_id> sequences_;
  std::vector<llama_seq_id*> sequence_lists_;
  std::vector<std::int32_t> list_lengths_;
  std::vector<std::int8_t> wants_logits_;
};

}  // namespace

std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const LoadOptions& options) {
  return std::make_shared<LlamaModel>(std::move(weights), file, options);
}

}  // namespace tokendraw::llama
