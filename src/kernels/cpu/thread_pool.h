// Shares out the rows of a call among threads. A row takes microseconds, so the caller works too,
// and never waits for a thread that has not woken yet.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace tokendraw::kernels {

class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads);

  // Calls `task(index, thread)` once for each index below `count`. It must not throw.
  template <typename Task>
  void run(std::size_t count, const Task& task) {
    run(count, &task, [](const void* erased, std::size_t index, std::size_t thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

 private:
  using Call = void (*)(const void* task, std::size_t index, std::size_t thread);

  void run(std::size_t count, const void* task, Call call);
  void serve(const std::stop_token& stop, std::size_t thread);
  void take_tasks(std::size_t thread);
  void wake();

  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::size_t count_ = 0;
  alignas(64) std::atomic<std::size_t> next_ = 0;
  alignas(64) std::atomic<std::uint32_t> wakes_ = 0;
  std::atomic<bool> is_open_ = false;
  std::atomic<int> busy_ = 0;
  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest is destroyed.
};

}  // namespace tokendraw::kernels
