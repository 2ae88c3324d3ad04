// The requests that wait to start, and the order in which they may try.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/active_request.h"

namespace tokendraw::engine {

using ActiveRequests = std::vector<std::unique_ptr<ActiveRequest>>;

// How many requests each call has among some. A request that is a call of its own is not counted.
using CallCounts = std::unordered_map<std::uint64_t, std::size_t>;
CallCounts count_calls(const ActiveRequests& requests);

// Calls take turns: a request's turn is how many of its call are running or ahead of it. One that
// does not fit lets others past. So that it cannot starve, once younger requests alone have kept
// it out for kPatientSteps, it is the only candidate until it starts.
class WaitingQueue {
 public:
  static constexpr std::size_t kPatientSteps = 32;

  WaitingQueue(const ModelLimits& limits, std::size_t max_batch_size)
      : limits_(limits), max_batch_size_(max_batch_size) {}

  void add(std::unique_ptr<ActiveRequest> request);
  std::unique_ptr<ActiveRequest> take(const ActiveRequest& request);

  // Call it once in a step.
  std::vector<ActiveRequest*> candidates(const ActiveRequests& running);

  ActiveRequests& requests() { return requests_; }  // Oldest first.
  bool empty() const { return requests_.empty(); }

 private:
  bool is_kept_out_by_younger(const ActiveRequest& request, const ActiveRequests& running) const;

  const ModelLimits& limits_;
  const std::size_t max_batch_size_;
  ActiveRequests requests_;
};

}  // namespace tokendraw::engine
