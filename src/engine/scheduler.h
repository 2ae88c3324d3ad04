#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/cache.h"
#include "engine/run.h"

namespace tokendraw::engine {

// Decides who holds the cache and what each step reads.
//
// Requests start in the order of their arrival, and the youngest is preempted when the cache fills.
// So the oldest always moves. If it does not fit even alone, its lanes take turns: any one of them
// fits, or it would have been refused.
class Scheduler {
 public:
  Scheduler(Cache& cache, const EngineOptions& options, EngineStats& stats)
      : cache_(cache), options_(options), stats_(stats) {}

  void add(std::unique_ptr<Run> run) { waiting_.push_back(std::move(run)); }

  // Sets `reading` in every lane that runs. Returns how many more tokens the step could take.
  std::size_t plan();

  // For a model that refused a batch which should have fitted. False if there is no more to give.
  bool relieve();

  // Cancels the runs whose callers asked, or all.
  void cancel(bool all);

  // Moves the runs that have finished to `done`.
  void reap(std::vector<std::unique_ptr<Run>>& done);

  const std::vector<std::unique_ptr<Run>>& running() const { return running_; }
  bool blocked() const { return blocked_ && !waiting_.empty(); }  // The last plan left some out.
  bool idle() const { return running_.empty() && waiting_.empty(); }

 private:
  void count_promises();
  bool fits(std::size_t cells) const { return promised_ + cells <= cache_.room(); }
  Cache::Match find(const Run& run, const Lane& lane) const;

  bool make_way(bool may_take_busy_lane);
  void preempt_youngest();
  bool seat_lanes(Run& run);
  bool restore(Run& run, Lane& lane);
  bool admit();
  void read_prompts(Run& run);

  Cache& cache_;
  const EngineOptions& options_;
  EngineStats& stats_;
  std::vector<std::unique_ptr<Run>> running_;  // Oldest first,
  std::deque<std::unique_ptr<Run>> waiting_;   // and all older than these.
  bool blocked_ = false;
  bool cancelled_waiting_ = false;
  bool admitting_ = true;  // False from relieve() until a run finishes.

  // Of the step being planned.
  std::size_t promised_ = 0;  // Cells that seated lanes have yet to fill.
  std::size_t slots_ = 0;     // That running requests hold or will.
  std::size_t tokens_left_ = 0;
  std::size_t prompt_tokens_left_ = 0;
  std::size_t scored_rows_left_ = 0;
};

}  // namespace tokendraw::engine
