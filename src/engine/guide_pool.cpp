#include "engine/guide_pool.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "guide/cpu_time.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

constexpr std::chrono::milliseconds kSlowJob{5};
constexpr int kGraceSteps = 10;
constexpr int kSlowLaneNiceness = 10;

// Waiting for draws may add this part of a step, and so may waiting for drafts. The least covers a
// thread's waking.
constexpr int kStepsPerPatience = 25;
constexpr std::chrono::microseconds kLeastPatience{100};

}  // namespace

void GuideQueue::post(GuideWork work, std::function<void()> job) {
  std::unique_lock lock(pool_.mutex_);
  jobs_.insert(work == GuideWork::look_ahead ? jobs_.begin() : jobs_.end(), {work, std::move(job)});
  if (std::exchange(has_turn_, true)) return;
  const auto [turns, is_first] = pool_.turns_.try_emplace(guide_hash_);
  if (!is_first) return turns->second.push_back(shared_from_this());
  GuidePool::Lane& lane = pool_.lane_of(*this);
  lane.queues.push_back(shared_from_this());
  lock.unlock();
  lane.has_work.notify_one();
}

bool GuideQueue::await(const std::atomic<bool>& done, GuideWork work) {
  if (done) return true;
  pool_.wakeup_->wait([&](bool /*rung*/) { return done || !pool_.is_alone_(); });
  auto& patience = work == GuideWork::draw ? pool_.draw_patience_ : pool_.draft_patience_;
  if (done || is_slow_ || patience <= patience.zero()) return done;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  pool_.wakeup_->wait([&](bool /*rung*/) { return done || is_slow_; }, deadline);
  patience = deadline - std::chrono::steady_clock::now();
  return done;
}

void GuideQueue::check_budget() {
  // In doubles, since a huge limit would overflow.
  const std::chrono::duration<double, std::nano> budget = pool_.step_budget_;
  const auto earned = budget * unspent_steps_.exchange(0);
  debt_ = earned >= debt_ ? debt_.zero() : debt_ - duration_cast<decltype(debt_)>(earned);
  if (debt_ <= kGraceSteps * budget) return;
  throw InvalidRequest("guided_decoding",
                       "the grammar takes too long for each token; make it less ambiguous, or ask "
                       "for fewer sequences");
}

void GuideQueue::run(const Job& job) {
  const auto started = guide::cpu_time();
  job.run();
  const auto cost = guide::cpu_time() - started;
  if (job.work == GuideWork::draw) debt_ += cost;
  // A grammar's first masks are often its only slow ones, so they are soon forgiven.
  recent_cost_ = std::max(cost, recent_cost_ / 2);
  is_slow_ = recent_cost_ > kSlowJob;
}

GuidePool::GuidePool(std::chrono::nanoseconds step_budget, std::shared_ptr<Wakeup> wakeup,
                     std::function<bool()> is_alone)
    : step_budget_(step_budget), wakeup_(std::move(wakeup)), is_alone_(std::move(is_alone)) {}

GuidePool::~GuidePool() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  for (Lane& lane : lanes_) {
    lane.has_work.notify_all();
    for (std::thread& thread : lane.threads) thread.join();
  }
  // A job may own its queue.
  Queues left;
  for (Lane& lane : lanes_) left.splice(left.end(), lane.queues);
  for (auto& [guide, waiting] : turns_) left.splice(left.end(), waiting);
  for (const auto& queue : left) queue->jobs_.clear();
}

void GuidePool::start_step(std::chrono::nanoseconds last_step) {
  draw_patience_ =
      std::max<std::chrono::nanoseconds>(last_step / kStepsPerPatience, kLeastPatience);
  draft_patience_ = draw_patience_;
}

void GuidePool::start() {
  static const std::size_t kCores = std::thread::hardware_concurrency();
  const std::scoped_lock lock(mutex_);
  for (Lane& lane : lanes_) {
    const std::size_t share = &lane == &lanes_[0] ? kCores : kCores / 2;
    while (lane.threads.size() < std::clamp<std::size_t>(share, 2, 8)) {
      lane.threads.emplace_back([this, &lane] { serve(lane); });
    }
  }
}

void GuidePool::serve(Lane& lane) {
  // The model's threads wait for each other, so taking a core from one would stall them all.
  if (&lane == &lanes_[1]) setpriority(PRIO_PROCESS, gettid(), kSlowLaneNiceness);
  std::unique_lock lock(mutex_);
  while (true) {
    lane.has_work.wait(lock, [&] { return closing_ || !lane.queues.empty(); });
    if (closing_) return;
    std::shared_ptr<GuideQueue> queue = std::move(lane.queues.front());
    lane.queues.pop_front();
    {
      const GuideQueue::Job job = std::move(queue->jobs_.front());
      queue->jobs_.pop_front();
      lock.unlock();
      queue->run(job);
    }
    wakeup_->nudge();
    lock.lock();
    queue->has_turn_ = !queue->jobs_.empty();
    const auto turns = turns_.find(queue->guide_hash_);
    Queues& waiting = turns->second;
    if (queue->has_turn_) waiting.push_back(std::move(queue));
    if (waiting.empty()) {
      turns_.erase(turns);
      continue;
    }
    Lane& next = lane_of(*waiting.front());
    next.queues.splice(next.queues.end(), waiting, waiting.begin());
    if (&next != &lane) next.has_work.notify_one();
  }
}

}  // namespace tokendraw::engine
