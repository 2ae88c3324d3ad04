// The clock for guides' time limits. Unlike the wall clock, it does not blame a guide for a busy
// machine.
#pragma once

#include <chrono>
#include <ctime>

namespace tokendraw::guide {

// The CPU time of this thread, or of another `clock`; 0 if its owner has gone.
inline std::chrono::nanoseconds cpu_time(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec used{};
  clock_gettime(clock, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace tokendraw::guide
