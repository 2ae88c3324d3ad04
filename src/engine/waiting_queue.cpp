#include "engine/waiting_queue.h"

#include <algorithm>
#include <utility>

namespace tokendraw::engine {

CallCounts count_calls(const ActiveRequests& requests) {
  CallCounts counts;
  for (const auto& request : requests) {
    if (request->prepared().call != 0) ++counts[request->prepared().call];
  }
  return counts;
}

void WaitingQueue::add(std::unique_ptr<ActiveRequest> request) {
  const auto arrived = [](const auto& one) { return one->prepared().arrived; };
  const auto place = std::ranges::upper_bound(requests_, arrived(request), {}, arrived);
  requests_.insert(place, std::move(request));
}

std::unique_ptr<ActiveRequest> WaitingQueue::take(const ActiveRequest& request) {
  const auto place = std::ranges::find(requests_, &request, &std::unique_ptr<ActiveRequest>::get);
  std::unique_ptr<ActiveRequest> taken = std::move(*place);
  requests_.erase(place);
  return taken;
}

std::vector<ActiveRequest*> WaitingQueue::candidates(const ActiveRequests& running) {
  if (requests_.empty()) return {};
  CallCounts turns = count_calls(running);
  std::vector<std::pair<std::size_t, ActiveRequest*>> order;
  for (const auto& request : requests_) {
    const std::size_t turn = request->prepared().call == 0 ? 0 : turns[request->prepared().call]++;
    if (turn < max_batch_size_) order.emplace_back(turn, request.get());
  }
  std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first; });

  if (!order.empty() && order.front().first == 0) {
    ActiveRequest& first = *order.front().second;
    if (is_kept_out_by_younger(first, running)) ++first.overtaken_steps;
    if (first.overtaken_steps > kPatientSteps) return {&first};
  }
  std::vector<ActiveRequest*> candidates(order.size());
  std::ranges::transform(order, candidates.begin(), [](const auto& entry) { return entry.second; });
  return candidates;
}

// Cells that requests share count for each, so near the limit this errs towards no.
bool WaitingQueue::is_kept_out_by_younger(const ActiveRequest& request,
                                          const ActiveRequests& running) const {
  std::size_t older = 0;
  std::size_t sequences = request.width();
  std::size_t cells = request.length();
  for (const auto& other : running) {
    if (other->prepared().arrived > request.prepared().arrived) continue;
    ++older;
    sequences += other->width();
    cells += other->length();
  }
  return older < running.size() &&
         (older == 0 || (sequences <= limits_.max_sequences && cells <= limits_.cache_tokens));
}

}  // namespace tokendraw::engine
