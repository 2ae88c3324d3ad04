// What the engine's thread shares with other threads: its wake-up, and each request's channel.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

#include "tokendraw/engine.h"

namespace tokendraw {
namespace engine {

// Wakes the engine's thread. It is shared, since those who ring it may outlive the engine.
class Wakeup {
 public:
  void ring();

  // Whether it has rung since the last call. With `wait`, blocks until it has.
  bool answer(bool wait);

  bool rings_within(std::chrono::nanoseconds time);  // Does not reset it.

  // Blocks until `is_over`, which is told whether it has rung, and is asked again after each ring()
  // and nudge().
  void wait(const std::function<bool(bool rung)>& is_over,
            std::optional<std::chrono::steady_clock::time_point> deadline = std::nullopt);
  void nudge();

 private:
  std::mutex mutex_;
  std::condition_variable ringing_;
  bool rung_ = false;
};

}  // namespace engine

// Carries a request's output from the engine's thread to its caller, and a cancellation back.
struct Generation::Channel {
  void send(Output&& chunk);

  std::shared_ptr<engine::Wakeup> wakeup;
  std::atomic<bool> cancelled = false;

  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::condition_variable ended;  // Spares wait() a wake-up for each token.
  std::optional<Output> pending_output;
  bool finished = false;
  std::function<void()> notify;
};

}  // namespace tokendraw
