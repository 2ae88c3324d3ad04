#include "engine/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/channel.h"
#include "engine/handover.h"

namespace tokendraw::engine {
namespace {

// A request starts only if every lane can then take this many steps, or it would soon be preempted.
constexpr std::size_t kHeadroomSteps = 4;

// The most logits that one step makes for scoring prompts.
constexpr std::size_t kScoredBytes = 32 << 20;

bool is_busy(const Lane& lane) { return lane.slot && lane.needs_row; }
bool is_reading(const Lane& lane) { return is_busy(lane) && lane.unread() > 1; }

// A hand-over is of no use to a lane that has all but its last token cached.
bool restores(const Run& run, const Lane& lane, const Cache::Match& match) {
  return run.handover() && match.length + 1 < lane.tokens.size();
}

// A state is loaded whole, before it can share any cells.
std::size_t cells_to_seat(const Run& run, const Lane& lane, const Cache::Match& match) {
  return lane.tokens.size() - (restores(run, lane, match) ? 0 : match.held);
}

template <typename Runs>
void move_finished(Runs& runs, std::vector<std::unique_ptr<Run>>& done) {
  for (std::unique_ptr<Run>& run : runs) {
    if (run->finished()) done.push_back(std::move(run));
  }
  std::erase(runs, nullptr);
}

}  // namespace

std::size_t Scheduler::plan() {
  count_promises();
  while (!fits(0) && make_way(true)) {
  }
  bool all_seated = true;
  // By index, since seating may preempt the runs at the end.
  for (std::size_t i = 0; i < running_.size(); ++i) all_seated &= seat_lanes(*running_[i]);

  const ModelLimits& limits = cache_.limits();
  tokens_left_ = limits.max_batch_tokens;
  for (const auto& run : running_) {
    for (Lane& lane : run->lanes()) {
      lane.reading = is_busy(lane) && lane.unread() == 1 && tokens_left_ > 0 ? 1 : 0;
      lane.draft.clear();
      tokens_left_ -= lane.reading;
    }
  }
  // Prompts may add a chunk to the step of running streams, or at most double it.
  const std::size_t streams = limits.max_batch_tokens - tokens_left_;
  prompt_tokens_left_ = streams == 0
                            ? tokens_left_
                            : std::min(tokens_left_, std::max(options_.max_prompt_chunk, streams));
  scored_rows_left_ = std::max<std::size_t>(1, kScoredBytes / (limits.vocab_size * sizeof(float)));
  for (const auto& run : running_) read_prompts(*run);
  while (all_seated && prompt_tokens_left_ > 0 && admit()) {
    all_seated = seat_lanes(*running_.back());
    read_prompts(*running_.back());
  }
  blocked_ = !waiting_.empty();
  return std::min(tokens_left_, cache_.room() - promised_);
}

void Scheduler::count_promises() {
  promised_ = 0;
  slots_ = 0;
  for (const auto& run : running_) {
    slots_ += run->width();
    for (const Lane& lane : run->lanes()) promised_ += is_busy(lane) ? lane.unread() : 0;
  }
}

Cache::Match Scheduler::find(const Run& run, const Lane& lane) const {
  return cache_.find(std::span(lane.tokens).first(run.first_wanted(lane)));
}

// Preempts the youngest run, or one lane of the only run: first a beam that has its row.
bool Scheduler::make_way(bool may_take_busy_lane) {
  if (running_.size() > 1) {
    preempt_youngest();
    return true;
  }
  const auto lanes = running_.front()->lanes() | std::views::reverse;
  auto victim = std::ranges::find_if(lanes, [](Lane& lane) { return lane.slot && !is_busy(lane); });
  if (victim == lanes.end() && may_take_busy_lane) victim = std::ranges::find_if(lanes, is_busy);
  if (victim == lanes.end()) return false;
  victim->unseat();
  ++stats_.preemptions;
  count_promises();
  return true;
}

// Its tokens stay cached until their room is needed, so it may have little to read again.
void Scheduler::preempt_youngest() {
  for (Lane& lane : running_.back()->lanes()) {
    lane.unseat();
    lane.reading = 0;
    lane.draft.clear();
  }
  waiting_.push_front(std::move(running_.back()));
  running_.pop_back();
  ++stats_.preemptions;
  count_promises();
}

// Returns whether every lane that needs a slot has one.
bool Scheduler::seat_lanes(Run& run) {
  for (Lane& lane : run.lanes()) {
    if (lane.slot || !lane.needs_row) continue;
    // What a sibling is still reading, this lane can share later.
    if (std::ranges::any_of(run.lanes(), is_reading)) return false;
    Cache::Match match = find(run, lane);
    while (!fits(cells_to_seat(run, lane, match))) {
      const bool preempts_itself = running_.size() > 1 && running_.back().get() == &run;
      if (!make_way(false) || preempts_itself) return false;
      match = find(run, lane);
    }
    if (restores(run, lane, match)) return restore(run, lane);
    lane.slot = cache_.acquire(match);
    promised_ += lane.unread();
    run.seated(match.length, stats_);
  }
  return true;
}

// Seats the one lane that a run has before its first step. A failure ends the run.
bool Scheduler::restore(Run& run, Lane& lane) {
  run.guarded([&] {
    const auto tokens = std::span(lane.tokens).first(lane.tokens.size() - 1);
    lane.slot = cache_.acquire({});
    const std::size_t shared = cache_.restore(lane.slot, tokens, run.handover()->state);
    promised_ += lane.unread();
    stats_.prompt_tokens_restored += tokens.size() - shared;
    run.seated(shared, stats_);
  });
  return !run.finished();
}

bool Scheduler::admit() {
  if (waiting_.empty()) return false;
  Run& run = *waiting_.front();
  if (!running_.empty()) {
    const std::size_t slots = slots_ + run.width();
    if (!admitting_ || running_.size() >= options_.max_batch_size) return false;
    if (slots > cache_.limits().max_sequences) return false;
    std::size_t cells = kHeadroomSteps * slots;
    bool first = true;
    for (const Lane& lane : run.lanes()) {
      if (!lane.needs_row) continue;
      cells += std::exchange(first, false) ? cells_to_seat(run, lane, find(run, lane))
                                           : lane.tokens.size() - run.job().prompt.size();
    }
    if (!fits(cells)) return false;
  }
  slots_ += run.width();
  running_.push_back(std::move(waiting_.front()));
  waiting_.pop_front();
  return true;
}

void Scheduler::read_prompts(Run& run) {
  for (Lane& lane : run.lanes()) {
    if (lane.reading > 0 || !is_busy(lane)) continue;
    lane.reading = std::min(lane.unread(), prompt_tokens_left_);
    if (const std::size_t wanted = run.first_wanted(lane); wanted + 1 < lane.tokens.size()) {
      const std::size_t unscored = wanted - lane.slot.length();
      lane.reading = std::min(lane.reading, unscored + scored_rows_left_);
      scored_rows_left_ -= lane.reading - std::min(lane.reading, unscored);
    }
    prompt_tokens_left_ -= lane.reading;
    tokens_left_ -= lane.reading;
  }
}

bool Scheduler::relieve() {
  if (cache_.reusable() == 0) {
    if (running_.size() == 1) return false;
    preempt_youngest();
    admitting_ = false;
  }
  cache_.drop_reusable();
  return true;
}

void Scheduler::cancel(bool all) {
  const auto cancel_in = [&](const auto& runs) {
    bool any = false;
    for (const auto& run : runs) {
      if (!all && !run->job().channel->cancelled) continue;
      run->cancel();
      any = true;
    }
    return any;
  };
  cancel_in(running_);
  cancelled_waiting_ |= cancel_in(waiting_);
}

void Scheduler::reap(std::vector<std::unique_ptr<Run>>& done) {
  const std::size_t before = running_.size();
  move_finished(running_, done);
  admitting_ |= running_.size() < before;
  if (std::exchange(cancelled_waiting_, false)) move_finished(waiting_, done);
}

}  // namespace tokendraw::engine
