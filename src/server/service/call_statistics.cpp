#include "server/service/call_statistics.h"

#include <algorithm>
#include <utility>

namespace tokendraw::server {
namespace {

void add_span(CallTotals::Duration& total, Usage::Time from, Usage::Time to) {
  ++total.count;
  total.ns += std::chrono::nanoseconds(to - from).count();
}

}  // namespace

CallTotals CallStatistics::of(std::string_view model) const {
  const std::lock_guard lock(mutex_);
  const auto found = totals_.find(model);
  return found == totals_.end() ? CallTotals() : found->second;
}

TimedCall::TimedCall(CallStatistics& statistics, std::vector<std::string_view> models)
    : statistics_(statistics), models_(std::move(models)) {}

template <typename Change>
void TimedCall::record(Change change) {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  const std::lock_guard lock(statistics_.mutex_);
  for (const std::string_view model : std::exchange(models_, {})) {
    CallTotals& totals = statistics_.totals_[model];
    totals.last_call_ms = std::chrono::floor<std::chrono::milliseconds>(since_epoch).count();
    change(totals);
  }
}

TimedCall::~TimedCall() {
  record([&](CallTotals& totals) { add_span(totals.fail, start_, Usage::Time::clock::now()); });
}

void TimedCall::succeed(std::size_t rows, const Usage& usage) {
  // A stage that never came has no time in `usage`, and takes none here.
  const Usage::Time end = Usage::Time::clock::now();
  const Usage::Time arrived = std::max(start_, usage.arrived);
  const Usage::Time scheduled = std::max(arrived, usage.first_scheduled);
  const Usage::Time computed = usage.last_token > scheduled ? usage.last_token : end;
  record([&](CallTotals& totals) {
    totals.rows += rows;
    add_span(totals.success, start_, end);
    add_span(totals.input, start_, arrived);
    add_span(totals.queue, arrived, scheduled);
    add_span(totals.compute, scheduled, computed);
    add_span(totals.output, computed, end);
  });
}

}  // namespace tokendraw::server
