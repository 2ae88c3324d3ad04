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

// Bounds a step's search of the cache on behalf of requests that then do not start.
constexpr std::size_t kFruitlessLookups = 16;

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

// What a running request has yet to read, beyond this step's plan.
std::size_t prefill_left(const Run& run) {
  std::size_t tokens = 0;
  for (const Lane& lane : run.lanes()) tokens += is_busy(lane) ? lane.unread() - lane.reading : 0;
  return tokens;
}

void move_finished(Runs& runs, Runs& done) {
  for (std::unique_ptr<Run>& run : runs) {
    if (run->finished()) done.push_back(std::move(run));
  }
  std::erase(runs, nullptr);
}

}  // namespace

void Scheduler::add(std::unique_ptr<Run> run) {
  const Lane& lane = run->lanes().front();
  run->expected_prefill =
      run->handover() ? 1 : lane.tokens.size() - cache_.find(run->lookup(lane)).length;
  waiting_.add(std::move(run));
}

std::size_t Scheduler::plan() {
  count_promises();
  while (!fits(0) && make_way(true)) {
  }
  all_seated_ = true;
  // By index, since seating may preempt the runs at the end.
  for (std::size_t i = 0; i < running_.size(); ++i) all_seated_ &= seat_lanes(*running_[i]);
  std::vector<Run*> waiting = waiting_.candidates(running_);
  if (!waiting.empty() && give_turn(*waiting.front())) waiting.resize(1);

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
  const std::size_t chunk = std::max(options_.max_prompt_chunk, streams);
  scored_rows_left_ = std::max<std::size_t>(1, kScoredBytes / (limits.vocab_size * sizeof(float)));
  schedule_prefill(waiting, streams == 0 ? tokens_left_ : std::min(tokens_left_, chunk));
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

// Preempts the run that started last, or one lane of the only run: first a beam that has its row.
bool Scheduler::make_way(bool may_take_busy_lane) {
  if (running_.size() > 1) {
    preempt(running_.size() - 1);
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
void Scheduler::preempt(std::size_t index) {
  for (Lane& lane : running_[index]->lanes()) {
    lane.unseat();
    lane.reading = 0;
    lane.draft.clear();
  }
  // It has had its turn, so it must not go ahead as a short prompt.
  running_[index]->expected_prefill = running_[index]->length();
  waiting_.add(std::move(running_[index]));
  running_.erase(running_.begin() + index);
  ++stats_.preemptions;
  count_promises();
}

// Returns whether every lane that needs a slot has one.
bool Scheduler::seat_lanes(Run& run) {
  for (Lane& lane : run.lanes()) {
    if (lane.slot || !lane.needs_row) continue;
    // What a sibling is still reading, this lane can share later.
    if (std::ranges::any_of(run.lanes(), is_reading)) return false;
    Cache::Match match = cache_.find(run.lookup(lane));
    while (!fits(cells_to_seat(run, lane, match))) {
      const bool preempts_itself = running_.size() > 1 && running_.back().get() == &run;
      if (!make_way(false) || preempts_itself) return false;
      match = cache_.find(run.lookup(lane));
    }
    if (restores(run, lane, match)) return restore(run, lane);
    lane.slot = cache_.acquire(run.lookup(lane), match);
    promised_ += lane.unread();
    run.seated(lane.slot.length(), stats_);
  }
  return true;
}

// Seats the one lane that a run has before its first step. A failure ends the run.
bool Scheduler::restore(Run& run, Lane& lane) {
  run.guarded([&] {
    const Lookup lookup = run.lookup(lane);
    lane.slot = cache_.acquire(lookup, {});
    const std::size_t shared = cache_.restore(lane.slot, lookup, run.handover()->state);
    promised_ += lane.unread();
    stats_.prompt_tokens_restored += lane.slot.length() - shared;
    run.seated(shared, stats_);
  });
  return !run.finished();
}

// A call that has nothing running takes the place of the latest request of the call that has most.
bool Scheduler::give_turn(Run& newcomer) {
  if (!all_seated_ || !admitting_ || has_room_for(newcomer, newcomer.length())) return false;
  const CallCounts counts = count_calls(running_);
  const auto most = std::ranges::max_element(counts, {}, &CallCounts::value_type::second);
  if (most == counts.end() || most->second < 2 || counts.contains(newcomer.job().call))
    return false;
  std::size_t latest = running_.size() - 1;
  while (running_[latest]->job().call != most->first) --latest;
  const Run& victim = *running_[latest];
  const std::size_t slots = slots_ - victim.width() + newcomer.width();
  if (slots > cache_.limits().max_sequences ||
      promised_ + newcomer.length() + kHeadroomSteps * slots > cache_.room() + victim.length()) {
    return false;
  }
  preempt(latest);
  newcomer.overtaken_steps = WaitingQueue::kPatientSteps + 1;  // The place is its own.
  return true;
}

// Prompts are read in turn, which gives the earliest first tokens on average. But those that are
// far shorter than the one in hand may go ahead, on half of the budget.
void Scheduler::schedule_prefill(const std::vector<Run*>& waiting, std::size_t budget) {
  struct Prompt {
    Run* run;
    std::size_t left;
  };
  std::vector<Prompt> prompts;
  for (const auto& run : running_) {
    if (const std::size_t left = prefill_left(*run)) prompts.push_back({run.get(), left});
  }
  for (std::size_t place = 0; place < waiting.size(); ++place) {
    // More of a prompt may have been cached since it came, so the first few are looked up anyway.
    Run* run = waiting[place];
    if (has_room_for(*run, place < kFruitlessLookups / 2 ? 0 : run->expected_prefill)) {
      prompts.push_back({run, run->expected_prefill});
    }
  }
  if (prompts.empty()) return;

  std::vector<Prompt> short_prompts;
  std::ranges::copy_if(prompts, std::back_inserter(short_prompts),
                       [&](const Prompt& prompt) { return 2 * prompt.left < prompts[0].left; });
  std::ranges::stable_sort(short_prompts, {}, &Prompt::left);

  lookups_left_ = kFruitlessLookups;
  const auto read = [&](const std::vector<Prompt>& queue, std::size_t most) {
    std::size_t tokens = 0;
    for (const Prompt& prompt : queue) {
      if (tokens == most) break;
      const bool is_running =
          std::ranges::find(running_, prompt.run, &std::unique_ptr<Run>::get) != running_.end();
      if (is_running || admit(*prompt.run)) tokens += read_prompts(*prompt.run, most - tokens);
    }
    return tokens;
  };
  if (prompts[0].left + (short_prompts.empty() ? 0 : short_prompts[0].left) > budget) {
    budget -= read(short_prompts, budget / 2);
  }
  read(prompts, budget);
}

bool Scheduler::has_room_for(const Run& run, std::size_t cells) const {
  if (running_.empty()) return true;
  const std::size_t slots = slots_ + run.width();
  return admitting_ && all_seated_ && running_.size() < options_.max_batch_size &&
         slots <= cache_.limits().max_sequences && fits(cells + kHeadroomSteps * slots);
}

bool Scheduler::admit(Run& run) {
  if (!running_.empty()) {
    if (lookups_left_ == 0 || !has_room_for(run, 0)) return false;
    const Lane& lane = *std::ranges::find_if(run.lanes(), &Lane::needs_row);
    const Cache::Match match = cache_.find(run.lookup(lane));
    const std::size_t cells = cells_to_seat(run, lane, match) + run.length() - lane.tokens.size();
    if (!has_room_for(run, cells) || would_repeat_a_prefill(run, match.length)) {
      run.expected_prefill = run.length() - match.length;
      --lookups_left_;
      return false;
    }
  }
  slots_ += run.width();
  running_.push_back(waiting_.take(run));
  all_seated_ = seat_lanes(run);
  return true;
}

// Whether another request is reading a start of its prompt that it could soon share. Only whole
// strides count, so waiting tells no more than reusing does.
bool Scheduler::would_repeat_a_prefill(const Run& run, std::size_t cached) const {
  const Lane& lane = run.lanes().front();
  const auto reusable = std::span(lane.tokens).first(run.first_wanted(lane));
  return !run.handover() && std::ranges::any_of(running_, [&](const auto& other) {
    if (other->job().salt != run.job().salt) return false;
    if (std::ranges::none_of(other->lanes(), is_reading)) return false;
    const std::size_t common = common_length(reusable, other->job().prompt);
    return common - common % ReuseRule::kStride >= cached + ReuseRule::kStride;
  });
}

// Returns how much of the budget it took.
std::size_t Scheduler::read_prompts(Run& run, std::size_t budget) {
  std::size_t taken = 0;
  for (Lane& lane : run.lanes()) {
    if (!is_busy(lane)) continue;
    std::size_t tokens = std::min(lane.unread() - lane.reading, budget - taken);
    if (const std::size_t wanted = run.first_wanted(lane); wanted + 1 < lane.tokens.size()) {
      const std::size_t unscored = wanted - std::min(wanted, lane.slot.length() + lane.reading);
      tokens = std::min(tokens, unscored + scored_rows_left_);
      scored_rows_left_ -= tokens - std::min(tokens, unscored);
    }
    lane.reading += tokens;
    taken += tokens;
  }
  tokens_left_ -= taken;
  return taken;
}

bool Scheduler::relieve() {
  if (cache_.reusable() == 0) {
    if (running_.size() == 1) return false;
    preempt(running_.size() - 1);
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
  cancelled_waiting_ |= cancel_in(waiting_.runs());
}

void Scheduler::reap(Runs& done) {
  const std::size_t before = running_.size();
  move_finished(running_, done);
  admitting_ |= running_.size() < before;
  if (std::exchange(cancelled_waiting_, false)) move_finished(waiting_.runs(), done);
}

}  // namespace tokendraw::engine
