#include "engine/waiting_queue.h"

#include <algorithm>
#include <utility>

namespace tokendraw::engine {

CallCounts count_calls(const Runs& runs) {
  CallCounts counts;
  for (const auto& run : runs) {
    if (run->job().call != 0) ++counts[run->job().call];
  }
  return counts;
}

void WaitingQueue::add(std::unique_ptr<Run> run) {
  const auto arrived = [](const auto& one) { return one->job().arrived; };
  const auto place = std::ranges::upper_bound(runs_, arrived(run), {}, arrived);
  runs_.insert(place, std::move(run));
}

std::unique_ptr<Run> WaitingQueue::take(const Run& run) {
  const auto place = std::ranges::find(runs_, &run, &std::unique_ptr<Run>::get);
  std::unique_ptr<Run> taken = std::move(*place);
  runs_.erase(place);
  return taken;
}

std::vector<Run*> WaitingQueue::candidates(const Runs& running) {
  if (runs_.empty()) return {};
  CallCounts turns = count_calls(running);
  std::vector<std::pair<std::size_t, Run*>> order;
  for (const auto& run : runs_) {
    const std::size_t turn = run->job().call == 0 ? 0 : turns[run->job().call]++;
    if (turn < max_batch_size_) order.emplace_back(turn, run.get());
  }
  std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first; });

  if (!order.empty() && order.front().first == 0) {
    Run& first = *order.front().second;
    if (is_kept_out_by_younger(first, running)) ++first.overtaken_steps;
    if (first.overtaken_steps > kPatientSteps) return {&first};
  }
  std::vector<Run*> candidates(order.size());
  std::ranges::transform(order, candidates.begin(), [](const auto& entry) { return entry.second; });
  return candidates;
}

// Cells that requests share count for each, so near the limit this errs towards no.
bool WaitingQueue::is_kept_out_by_younger(const Run& run, const Runs& running) const {
  std::size_t older = 0;
  std::size_t sequences = run.width();
  std::size_t cells = run.length();
  for (const auto& other : running) {
    if (other->job().arrived > run.job().arrived) continue;
    ++older;
    sequences += other->width();
    cells += other->length();
  }
  return older < running.size() &&
         (older == 0 || (sequences <= limits_.max_sequences && cells <= limits_.cache_tokens));
}

}  // namespace tokendraw::engine
