#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "engine/cache.h"
#include "engine/guess.h"
#include "engine/job.h"
#include "engine/pass.h"
#include "engine/prompt_scores.h"

namespace tokendraw::engine {

// One sequence or beam, as the scheduler sees it. It may lose its slot between any two steps, and
// is then read again from `tokens`.
struct Lane {
  std::vector<TokenId> tokens;  // The prompt and the output.
  bool needs_row = true;        // False once it has ended, or while a beam waits for the others.
  Slot slot;
  Slot draft_slot;               // In the draft model's cache,
  std::size_t draft_agreed = 0;  // where at least this many tokens are right.

  // Its part in the present step.
  std::size_t reading = 0;        // How many of `tokens`.
  std::vector<TokenId> draft;     // Read after the last of them.
  HitRate* draft_rate = nullptr;  // Hears how the draft fared, if the draft model made it.
  std::size_t first_row = 0;      // Its rows of logits follow one another.
  std::size_t rows = 0;

  std::size_t unread() const { return tokens.size() - slot.length(); }

  void unseat() {
    slot.keep_for_reuse();
    draft_slot.keep_for_reuse();
  }
};

// One request in flight. Each kind of run turns rows of logits into tokens in its own way; the
// scheduler and the step see only its lanes.
class Run {
 public:
  explicit Run(Job job);
  Run(const Run&) = delete;
  virtual ~Run() = default;

  // Makes the decoding state, the last check that may throw InvalidRequest, and the first piece.
  void start(std::unique_ptr<Constraint> constraint);

  // Takes the prompt as read, before it runs. Throws InvalidRequest if the hand-over is not its
  // own.
  void take_over(HandoverPtr handover);
  const Handover* handover() const { return handover_.get(); }  // Until it is first seated.

  const Job& job() const { return job_; }
  std::vector<Lane>& lanes() { return lanes_; }
  const std::vector<Lane>& lanes() const { return lanes_; }
  std::size_t length() const;  // Its prompt, and the output of each lane that goes on.
  virtual std::size_t width() const { return job_.width; }  // The most slots it will yet hold.

  // The first position of a lane whose logits are needed. Only what comes before may be reused.
  std::size_t first_wanted(const Lane& lane) const {
    return scores_.done() ? lane.tokens.size() - 1 : scores_.position();
  }

  Lookup lookup(const Lane& lane) const {
    return {lane.tokens, first_wanted(lane), job_.prompt.size(), job_.salt};
  }

  // Notes that it runs, with `cached` tokens that it found in the cache.
  void seated(std::size_t cached, EngineStats& stats);

  // Speculation: how many draft tokens a lane could use, its own guess at them, and a copy of its
  // state for a draft model to draw with.
  virtual std::size_t draft_room(std::size_t /*lane*/) const { return 0; }
  virtual Guess guess(std::size_t /*lane*/, std::size_t /*count*/) { return {}; }
  virtual const SequenceState* state(std::size_t /*lane*/) const { return nullptr; }

  // Uses its lanes' rows. It may add to pass.draws, and gets each result in take(), which may too.
  void advance(Pass& pass);
  virtual void take(std::size_t /*lane*/, const RowResult& /*result*/, Pass& /*pass*/) {}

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

  // The piece to send, if there is news.
  std::optional<Output> collect(Usage::Time now);

  // The scheduler's notes on a run that waits.
  std::size_t expected_prefill = 0;
  std::size_t overtaken_steps = 0;

 protected:
  virtual void begin(std::unique_ptr<Constraint> constraint) = 0;

  // Lanes with `rows` have the row for their last token at first_row, then those of their draft.
  virtual void decode(Pass& pass) = 0;

  virtual void end_early() = 0;  // For a cancellation, after begin().
  virtual void gather(std::vector<SequenceOutput>& /*news*/) {}  // What is not in news() yet.

  void check(RowStatus status) const;  // Throws unless it is ok.
  void finish();                       // Frees the slots that its lanes still have.

  Output& news() { return news_; }  // The next piece. Its `usage` holds totals.

 private:
  Job job_;
  PromptScores scores_;
  HandoverPtr handover_;
  std::vector<Lane> lanes_;
  Output news_;
  bool started_ = false;
  bool finished_ = false;
};

std::unique_ptr<Run> make_sampled_run(Job job);
std::unique_ptr<Run> make_beam_run(Job job);
std::unique_ptr<Run> make_context_run(Job job);

}  // namespace tokendraw::engine
