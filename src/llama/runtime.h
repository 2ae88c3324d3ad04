// What calling libllama takes: starting it, catching its errors and failed assertions, and keeping
// OpenMP's threads few.
#pragma once

#include <functional>
#include <future>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace tokendraw::llama {

// Starts libllama, once, with its log kept off stderr. If this libllama leaves the processor's
// vector units idle, `notice` hears of it.
void start_runtime(const std::function<void(std::string_view)>& notice);

// For work that computes with ggml on any thread but the engine's. OpenMP keeps a thread's workers
// until it ends, and while they outnumber the cores, every barrier of every pass sleeps rather than
// spins. That makes decoding up to a sixth slower.
template <typename Work>
auto on_temporary_thread(Work work) {
  return std::async(std::launch::async, std::move(work)).get();
}

// Make one before calling libllama. While it lives, it collects the errors that libllama logs on
// this thread, and a failed assertion in libllama throws std::runtime_error instead of aborting.
class Guard {
 public:
  Guard();
  ~Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  // "WHAT: the first error that libllama logged".
  std::runtime_error error(const std::string& what) const;

  void note(const char* error);

 private:
  Guard* outer_;
  std::string first_error_;
};

}  // namespace tokendraw::llama
