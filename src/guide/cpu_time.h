#pragma once

#include <chrono>
#include <ctime>

namespace tokendraw::guide {

// This thread's, or that of another CPU clock; 0 if that has gone. Unlike the wall clock, it does
// not blame a guide for a busy machine.
inline std::chrono::nanoseconds cpu_time(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec used{};
  clock_gettime(clock, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace tokendraw::guide
