// Decides which requests hold the KV cache, and which tokens each step runs: first one token for
// every decoding sequence, then chunks of prefill.
//
// When the cache fills, the request that started last is preempted, so the first always advances.
// If it does not fit even alone, its sequences take turns: any one of them fits, or it would have
// been refused.
#pragma once

#include <memory>
#include <vector>

#include "engine/active_request.h"
#include "engine/kv_cache.h"
#include "engine/waiting_queue.h"

namespace tokendraw::engine {

class Scheduler {
 public:
  Scheduler(KvCache& cache, const EngineOptions& options, EngineStats& stats)
      : cache_(cache), options_(options), stats_(stats) {}

  void add(std::unique_ptr<ActiveRequest> request);

  // Sets each running sequence's scheduled_tokens. Returns how many more tokens the step could
  // take.
  std::size_t plan();

  // Frees cache after the model refused a batch that should have fitted. False if none can be
  // freed.
  bool relieve();

  // Cancels the requests whose callers asked, or all.
  void cancel(bool all);

  // Moves the requests that have finished to `done`.
  void reap(ActiveRequests& done);

  const ActiveRequests& running() const { return running_; }
  bool blocked() const { return blocked_ && !waiting_.empty(); }  // The last plan left some out.
  bool has_waiting() const { return !waiting_.empty(); }
  bool idle() const { return running_.empty() && waiting_.empty(); }

 private:
  void count_reserved();
  bool fits(std::size_t cells) const { return reserved_ + cells <= cache_.room(); }

  bool preempt_for_room(bool may_take_busy_sequence);
  void preempt(std::size_t index);
  bool allocate_cache(ActiveRequest& request);
  bool restore(ActiveRequest& request, ActiveSequence& sequence);

  bool give_turn(ActiveRequest& newcomer);
  void schedule_prefill(const std::vector<ActiveRequest*>& waiting, std::size_t budget);
  bool has_room_for(const ActiveRequest& request, std::size_t cells) const;
  bool admit(ActiveRequest& request);
  bool would_repeat_a_prefill(const ActiveRequest& request, std::size_t cached) const;
  std::size_t schedule_chunk(ActiveRequest& request, std::size_t budget);

  KvCache& cache_;
  const EngineOptions& options_;
  EngineStats& stats_;
  ActiveRequests running_;  // In the order in which they started.
  WaitingQueue waiting_{cache_.limits(), options_.max_batch_size};
  bool blocked_ = false;
  bool cancelled_waiting_ = false;
  bool admitting_ = true;  // False from relieve() until a request finishes.

  // Of the step being planned.
  bool all_allocated_ = true;
  std::size_t reserved_ = 0;      // Cells that running sequences have yet to fill.
  std::size_t kv_sequences_ = 0;  // That running requests hold or will.
  std::size_t tokens_left_ = 0;
  std::size_t scored_rows_left_ = 0;
  std::size_t lookups_left_ = 0;
};

}  // namespace tokendraw::engine
