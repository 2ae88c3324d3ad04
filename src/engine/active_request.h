// One request in flight. Each subclass turns rows of logits into tokens in its own way; the
// scheduler and the step see only its sequences.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/kv_cache.h"
#include "engine/pass.h"
#include "engine/prepared_request.h"
#include "engine/prompt_scores.h"
#include "engine/proposal.h"

namespace tokendraw::engine {

// One sequence or beam, as the scheduler sees it. It may be preempted between any two steps. It
// then loses its `kv`, which is recomputed from `tokens`.
struct ActiveSequence {
  std::vector<TokenId> tokens;  // The prompt and the output.
  bool needs_row = true;        // False once it has ended, or while a beam waits for the others.
  bool is_late = false;         // It has its row, and sits steps out until its guide is ready.
  KvSequence kv;
  KvSequence draft_kv;           // In the draft model's cache,
  std::size_t draft_agreed = 0;  // where at least this many tokens are right.

  // Its part in the present step.
  std::size_t scheduled_tokens = 0;      // How many of the uncomputed `tokens` run.
  std::vector<TokenId> draft;            // Runs after the last of them.
  AcceptanceRate* draft_rate = nullptr;  // Set if the draft model made the draft.
  std::size_t first_row = 0;             // Its rows of logits follow one another.
  std::size_t rows = 0;

  std::size_t uncomputed() const { return tokens.size() - kv.length(); }

  void sit_out() {
    needs_row = false;
    is_late = true;
  }

  void rejoin() { needs_row |= std::exchange(is_late, false); }

  void release_cache() {
    rejoin();  // Its row will be computed again.
    kv.keep_for_reuse();
    draft_kv.keep_for_reuse();
  }
};

class ActiveRequest {
 public:
  explicit ActiveRequest(PreparedRequest prepared);
  ActiveRequest(const ActiveRequest&) = delete;
  virtual ~ActiveRequest() = default;

  // Makes the decoding state, with a PrefetchedGuide or null. This is the last check that may throw
  // InvalidRequest.
  void start(std::unique_ptr<Constraint> constraint);

  void warn(std::vector<std::string> warnings) { pending_output_.warnings = std::move(warnings); }

  // Accepts another engine's prefill. Throws InvalidRequest if it is of another prompt or model.
  void take_over(HandoverPtr handover);
  const Handover* handover() const { return handover_.get(); }  // Null once it is scheduled.

  const PreparedRequest& prepared() const { return prepared_; }
  PromptImages& images() { return prepared_.images; }
  std::vector<ActiveSequence>& sequences() { return sequences_; }
  const std::vector<ActiveSequence>& sequences() const { return sequences_; }
  std::size_t length() const;  // Its prompt, and the output of each sequence that goes on.
  virtual std::size_t width() const { return prepared_.width; }  // KV sequences still needed.

  // The first position of a sequence whose logits are needed. Only what comes before may be reused.
  std::size_t first_wanted(const ActiveSequence& sequence) const {
    return scores_.done() ? sequence.tokens.size() - 1 : scores_.position();
  }

  Lookup lookup(const ActiveSequence& sequence) const {
    return {sequence.tokens, first_wanted(sequence), prepared_.prompt.size(), prepared_.salt,
            saved_length()};
  }

  // Notes that it runs, with `cached` tokens that it found in the cache.
  void on_scheduled(std::size_t cached, EngineStats& stats);

  // Speculation: how many draft tokens a sequence could use, its own proposal for them, and a copy
  // of its state for a draft model to draw with.
  virtual std::size_t max_draft_len(std::size_t /*sequence*/) const { return 0; }
  virtual Proposal propose(std::size_t /*sequence*/, std::size_t /*count*/) { return {}; }
  virtual const SequenceState* state(std::size_t /*sequence*/) const { return nullptr; }

  // Asks for the masks at its drafts' positions, which are then made during the forward pass.
  virtual void prefetch_masks() {}

  // Consumes its sequences' rows of logits. Draws are batched across requests: advance() adds them
  // to pass.draws, and take() gets each result. After an accepted draft token, take() adds the
  // next.
  void advance(Pass& pass);
  virtual void take(std::size_t /*sequence*/, const RowResult& /*result*/, Pass& /*pass*/) {}

  // Whether any sequence is late, whether one now has what it waited for, and what takes its step.
  bool is_late() const;
  virtual bool can_resume() const { return false; }
  virtual void resume(const Pass& /*pass*/) {}

  // Runs `work` unless it has finished. An exception fails this request alone.
  template <typename Work>
  void guarded(const Work& work) {
    if (finished()) return;
    try {
      work();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  void fail(const std::exception_ptr& error);
  void cancel();
  bool finished() const { return finished_; }

  // Takes the next chunk of output, if anything is new.
  std::optional<Output> collect(Usage::Time now);

  // The scheduler's notes on a waiting request.
  std::size_t expected_prefill = 0;
  std::size_t overtaken_steps = 0;

 protected:
  virtual void begin(std::unique_ptr<Constraint> constraint) = 0;

  // Sequences with `rows` have the row for their last token at first_row, then those of their
  // draft.
  virtual void decode(Pass& pass) = 0;

  // How many tokens its sequence must be able to go back to, for a hand-over.
  virtual std::size_t saved_length() const { return 0; }

  virtual void end_cancelled() = 0;  // For a cancellation, after begin().

  // Adds the outputs that a subclass keeps outside pending_output().
  virtual void gather(std::vector<SequenceOutput>& /*outputs*/) {}

  void check(RowStatus status) const;  // Throws unless it is ok.
  void finish();                       // Frees the KV cache that it still holds.

  Output& pending_output() { return pending_output_; }  // The next chunk. Its `usage` holds totals.

 private:
  PreparedRequest prepared_;
  PromptScores scores_;
  HandoverPtr handover_;
  std::vector<ActiveSequence> sequences_;
  Output pending_output_;
  bool started_ = false;
  bool finished_ = false;
};

std::unique_ptr<ActiveRequest> make_sampled_request(PreparedRequest prepared);
std::unique_ptr<ActiveRequest> make_beam_request(PreparedRequest prepared);
std::unique_ptr<ActiveRequest> make_prefill_request(PreparedRequest prepared);

}  // namespace tokendraw::engine
