// Totals of the calls to each model that a protocol shows, as Triton's statistics report them.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw::server {

struct CallTotals {
  struct Duration {
    std::uint64_t count = 0;
    std::uint64_t ns = 0;
  };

  std::uint64_t last_call_ms = 0;  // Since the epoch.
  std::uint64_t rows = 0;          // Of the calls that succeeded.
  Duration success;
  Duration fail;

  // The parts of `success`, in their order.
  Duration input;
  Duration queue;
  Duration compute;
  Duration output;
};

// Thread-safe. The models' names must be static.
class CallStatistics {
 public:
  CallTotals of(std::string_view model) const;

 private:
  friend class TimedCall;

  mutable std::mutex mutex_;
  std::map<std::string_view, CallTotals> totals_;
};

// One call, which counts for each of `models`. Dropped before succeed(), it has failed.
class TimedCall {
 public:
  TimedCall(CallStatistics& statistics, std::vector<std::string_view> models);
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;
  ~TimedCall();

  // `usage` is that of the row which ended last, or empty if the engine had no part.
  void succeed(std::size_t rows, const Usage& usage = {});

 private:
  template <typename Change>
  void record(Change change);

  CallStatistics& statistics_;
  std::vector<std::string_view> models_;  // Empty once the call is recorded.
  Usage::Time start_ = Usage::Time::clock::now();
};

}  // namespace tokendraw::server
