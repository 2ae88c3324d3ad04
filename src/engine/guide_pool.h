// The threads that follow guides, so that the engine's thread never does.
//
//   a request's GuideQueue:  [ look-aheads | masks ] ──▶ quick lane ──▶ threads
//                                   │ after a job of over 5 ms
//                                   └──────────────────▶ slow lane ───▶ threads of low priority
//
// Queues take turns job by job, and only one job of a guide runs at a time. So a request has at
// most one core, however many sequences it runs, and no thread waits for the lock that a guide's
// constraints share.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "engine/channel.h"

namespace tokendraw::engine {

class GuidePool;

// What a guide's work is for. A draft must not fail a request, so only a draw's work is charged.
enum class GuideWork { draw, draft, look_ahead };

// One request's jobs, and its budget of time.
class GuideQueue : public std::enable_shared_from_this<GuideQueue> {
 public:
  GuideQueue(GuidePool& pool, std::size_t guide_hash) : pool_(pool), guide_hash_(guide_hash) {}

  // Jobs run in order, but look-aheads first, since the next pass waits for them. None may throw.
  void post(GuideWork work, std::function<void()> job);

  // For the engine's thread. Returns `done`, after waiting as long as the other requests can spare.
  bool await(const std::atomic<bool>& done, GuideWork work);

  // Each step that the request takes part in earns it guide_token_us.
  void earn_step() { ++unspent_steps_; }

  // For a job. Throws InvalidRequest if the request is ten steps' time behind.
  void check_budget();

  bool is_slow() const { return is_slow_; }

 private:
  friend class GuidePool;

  struct Job {
    GuideWork work;
    std::function<void()> run;
  };

  void run(const Job& job);

  GuidePool& pool_;
  const std::size_t guide_hash_;
  std::atomic<bool> is_slow_ = false;
  std::atomic<std::int64_t> unspent_steps_ = 0;

  // The pool's mutex guards these.
  std::deque<Job> jobs_;
  bool has_turn_ = false;  // It is waiting for a thread, or running.

  // Only the thread that runs its job touches these.
  std::chrono::nanoseconds debt_{0};
  std::chrono::nanoseconds recent_cost_{0};
};

class GuidePool {
 public:
  // `is_alone` says whether the engine has nothing to do but wait for its one request.
  GuidePool(std::chrono::nanoseconds step_budget, std::shared_ptr<Wakeup> wakeup,
            std::function<bool()> is_alone);
  ~GuidePool();  // Drops the jobs that have not begun.

  // Starts the threads, unless it has. Call it before the first job.
  void start();

  // For the engine's thread: renews the time that it may wait, as a share of a step's.
  void start_step(std::chrono::nanoseconds last_step);

 private:
  friend class GuideQueue;

  using Queues = std::list<std::shared_ptr<GuideQueue>>;

  struct Lane {
    std::vector<std::thread> threads;
    Queues queues;
    std::condition_variable has_work;
  };

  Lane& lane_of(const GuideQueue& queue) { return lanes_[queue.is_slow() ? 1 : 0]; }
  void serve(Lane& lane);

  const std::chrono::nanoseconds step_budget_;
  const std::shared_ptr<Wakeup> wakeup_;
  const std::function<bool()> is_alone_;

  // What is left of this step's waiting. Only the engine's thread touches these.
  std::chrono::nanoseconds draw_patience_{0};
  std::chrono::nanoseconds draft_patience_{0};

  std::mutex mutex_;  // Guards the rest.
  std::array<Lane, 2> lanes_;
  // For each guide that has a queue in a lane or running, its other queues.
  std::unordered_map<std::size_t, Queues> turns_;
  bool closing_ = false;
};

}  // namespace tokendraw::engine
