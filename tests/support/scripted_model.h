#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "tokendraw/model.h"

namespace tokendraw::test {

// What a sequence holds in the cache when its next logits are asked for.
struct Context {
  std::span<const TokenId> tokens;
  std::uint64_t hash = 0;  // Of all the tokens.
};

// Writes every logit of `row`. If it throws, the forward pass fails with the cache as it was.
using NextLogits = std::function<void(const Context& context, std::span<float> row)>;

// The same row at every position.
NextLogits constant_logits(std::vector<float> row);

// Logits in [0, spread) that depend on every token so far, and on `salt`.
NextLogits hashed_logits(float spread = 4, std::uint64_t salt = 0);

// Says `tokens` after a prompt of `prompt_length`, then the last of them for ever. Each leads the
// rest of its row by 30, so sampling follows the script too.
NextLogits script(std::vector<TokenId> tokens, std::size_t prompt_length = 1);

// The same, but it starts after the last `marker`, so the prompt may have any length.
NextLogits script_after(TokenId marker, std::vector<TokenId> tokens);

// Roomy limits for a vocabulary.
ModelLimits roomy_limits(std::size_t vocab_size);

// What a ScriptedModel forgets. `bare` is recurrent, and has no checkpoints either.
enum class Forgets { nothing, window, recurrent, bare };
ModelLimits forgetting(Forgets kind, ModelLimits limits = {});

struct ModelCounts {
  std::size_t forwards = 0;        // Passes that succeeded.
  std::size_t tokens_read = 0;     // By those passes.
  std::size_t refusals = 0;        // Passes that did not fit in the cache.
  std::size_t most_rows = 0;       // Of logits, in one pass.
  std::size_t checkpoints = 0;     // That were taken.
  std::size_t resumes = 0;         // From a checkpoint.
  std::size_t cells_held = 0;      // Now. A shared token is one cell.
  std::size_t sequences_held = 0;  // Now.
};

// A model whose logits are a function of what its cache really holds, so a fault in the engine's
// bookkeeping changes the output. Sequences share cells as in libllama's unified cache. A call that
// breaks Model's contract aborts. The methods that Model lacks may be called from any thread.
class ScriptedModel : public Model {
 public:
  ScriptedModel(ModelLimits limits, NextLogits next_logits);

  const ModelLimits& limits() const override { return limits_; }
  std::optional<LogitsView> forward(std::span<const BatchToken> batch) override;
  void share(SequenceId from, SequenceId to, std::size_t length) override;
  void truncate(SequenceId sequence, std::size_t length) override;

  std::size_t resumable(SequenceId sequence, std::size_t length) override;
  std::string checkpoint(SequenceId sequence) override;
  void resume(SequenceId sequence, std::string_view checkpoint) override;

  std::size_t parking_limit(std::size_t /*parked*/) override { return parking_bytes; }
  std::string park(SequenceId sequence, std::size_t begin, std::size_t end,
                   SequenceId spare) override;
  void unpark(SequenceId sequence, std::string_view state, std::size_t length,
              SequenceId spare) override;

  StateFormat state_format() override { return format; }
  std::string save(SequenceId sequence) override;
  void restore(SequenceId to, std::string_view state, std::size_t length, SequenceId from,
               std::size_t shared) override;

  // Set these before an engine has the model. A state is each token's id, padded to token_bytes.
  StateFormat format{.identity = "scripted", .token_bytes = sizeof(TokenId)};
  std::optional<TokenId> unrestorable;  // A state with this token fails to load.

  // A parked token takes kParkedTokenBytes.
  std::atomic<std::size_t> parking_bytes = 0;
  std::atomic<bool> fails_to_unpark = false;
  static constexpr std::size_t kParkedTokenBytes = 24;

  // If the limits have checkpoints but are not recurrent, a longer sequence loses its old cells.
  static constexpr std::size_t kWindow = 6;
  static constexpr std::size_t kCheckpointBytes = 256;
  std::atomic<bool> fails_to_resume = false;

  ModelCounts counts() const;

  // After pause(), forward() blocks on entry. Resume before the engine is destroyed.
  void pause();
  void resume();
  void wait_until_blocked();
  // Lets `passes` through a paused model, and returns when they are done. The engine is surely
  // through with their results once wait_until_blocked() returns.
  void step(std::size_t passes = 1);

 private:
  struct Cached {
    std::vector<TokenId> tokens;
    std::vector<std::uint64_t> hashes;
    std::vector<std::size_t> cells;
    std::size_t least = 0;  // It can go on only with this many tokens, or more.

    bool can_go_on() const { return tokens.size() >= least; }
  };

  Cached& cached(SequenceId sequence);
  std::optional<LogitsView> read(std::span<const BatchToken> batch);
  bool forgets() const { return limits_.has_checkpoints || limits_.is_recurrent; }
  void slide_windows();
  void append(const BatchToken& token);
  void copy_start(SequenceId from, SequenceId to, std::size_t length);
  void cut(Cached& sequence, std::size_t length);

  const ModelLimits limits_;
  NextLogits next_logits_;
  std::vector<float> logits_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Cached> sequences_;
  std::vector<std::size_t> cell_users_;
  std::vector<std::size_t> free_cells_;
  ModelCounts counts_;
  bool paused_ = false;
  bool blocked_ = false;
  std::size_t passes_allowed_ = 0;
};

}  // namespace tokendraw::test
