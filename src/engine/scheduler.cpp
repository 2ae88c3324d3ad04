#include "engine/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/channel.h"
#include "engine/handover.h"

namespace tokendraw::engine {
namespace {

// A request starts only if every sequence can then take this many steps, or it would soon be
// preempted.
constexpr std::size_t kHeadroomSteps = 4;

// The most logits that one step makes for scoring prompts.
constexpr std::size_t kScoredBytes = 32 << 20;

// Bounds a step's search of the cache on behalf of requests that then do not start.
constexpr std::size_t kFruitlessLookups = 16;

bool is_busy(const ActiveSequence& sequence) { return sequence.kv && sequence.needs_row; }
bool is_prefilling(const ActiveSequence& sequence) {
  return is_busy(sequence) && sequence.uncomputed() > 1;
}

// A hand-over is of no use to a sequence that has all but its last token cached.
bool restores(const ActiveRequest& request, const ActiveSequence& sequence,
              const KvCache::Match& match) {
  return request.handover() && match.length + 1 < sequence.tokens.size();
}

// A hand-over is loaded whole before it can share any cells, so it needs room for all of them.
std::size_t cells_to_allocate(const ActiveRequest& request, const ActiveSequence& sequence,
                              const KvCache::Match& match) {
  return sequence.tokens.size() - (restores(request, sequence, match) ? 0 : match.held);
}

// The prefill that a running request has left, beyond this step's plan.
std::size_t prefill_left(const ActiveRequest& request) {
  std::size_t tokens = 0;
  for (const ActiveSequence& sequence : request.sequences())
    tokens += is_busy(sequence) ? sequence.uncomputed() - sequence.scheduled_tokens : 0;
  return tokens;
}

void move_finished(ActiveRequests& requests, ActiveRequests& done) {
  for (std::unique_ptr<ActiveRequest>& request : requests) {
    if (request->finished()) done.push_back(std::move(request));
  }
  std::erase(requests, nullptr);
}

}  // namespace

void Scheduler::add(std::unique_ptr<ActiveRequest> request) {
  const ActiveSequence& sequence = request->sequences().front();
  request->expected_prefill =
      request->handover() ? 1
                          : sequence.tokens.size() - cache_.find(request->lookup(sequence)).length;
  waiting_.add(std::move(request));
}

std::size_t Scheduler::plan() {
  count_reserved();
  while (!fits(0) && preempt_for_room(true)) {
  }
  all_allocated_ = true;
  // By index, since allocating may preempt the requests at the end.
  for (std::size_t i = 0; i < running_.size(); ++i) all_allocated_ &= allocate_cache(*running_[i]);
  std::vector<ActiveRequest*> waiting = waiting_.candidates(running_);
  if (!waiting.empty() && give_turn(*waiting.front())) waiting.resize(1);

  const ModelLimits& limits = cache_.limits();
  tokens_left_ = limits.max_batch_tokens;
  for (const auto& request : running_) {
    for (ActiveSequence& sequence : request->sequences()) {
      sequence.scheduled_tokens =
          is_busy(sequence) && sequence.uncomputed() == 1 && tokens_left_ > 0 ? 1 : 0;
      sequence.draft.clear();
      tokens_left_ -= sequence.scheduled_tokens;
    }
  }
  // Decoding sequences wait for the step, so prefill adds only one chunk, or doubles it at most.
  const std::size_t decoding = limits.max_batch_tokens - tokens_left_;
  const std::size_t chunk = std::max(options_.max_prompt_chunk, decoding);
  scored_rows_left_ = std::max<std::size_t>(1, kScoredBytes / (limits.vocab_size * sizeof(float)));
  schedule_prefill(waiting, decoding == 0 ? tokens_left_ : std::min(tokens_left_, chunk));
  blocked_ = !waiting_.empty();
  return std::min(tokens_left_, cache_.room() - reserved_);
}

void Scheduler::count_reserved() {
  reserved_ = 0;
  kv_sequences_ = 0;
  for (const auto& request : running_) {
    kv_sequences_ += request->width();
    for (const ActiveSequence& sequence : request->sequences())
      reserved_ += is_busy(sequence) ? sequence.uncomputed() : 0;
  }
}

// Preempts the request that started last. If only one is running, preempts one of its sequences,
// preferring a beam that already has its logits.
bool Scheduler::preempt_for_room(bool may_take_busy_sequence) {
  if (running_.size() > 1) {
    preempt(running_.size() - 1);
    return true;
  }
  const auto sequences = running_.front()->sequences() | std::views::reverse;
  auto victim = std::ranges::find_if(
      sequences, [](ActiveSequence& sequence) { return sequence.kv && !is_busy(sequence); });
  if (victim == sequences.end() && may_take_busy_sequence)
    victim = std::ranges::find_if(sequences, is_busy);
  if (victim == sequences.end()) return false;
  victim->release_cache();
  ++stats_.preemptions;
  count_reserved();
  return true;
}

// Its tokens stay cached until their room is needed, so it may have little to recompute.
void Scheduler::preempt(std::size_t index) {
  for (ActiveSequence& sequence : running_[index]->sequences()) {
    sequence.release_cache();
    sequence.scheduled_tokens = 0;
    sequence.draft.clear();
  }
  // It has had its turn, so it must not go ahead as a short prompt.
  running_[index]->expected_prefill = running_[index]->length();
  waiting_.add(std::move(running_[index]));
  running_.erase(running_.begin() + index);
  ++stats_.preemptions;
  count_reserved();
}

// Returns whether every sequence that needs KV cache has it.
bool Scheduler::allocate_cache(ActiveRequest& request) {
  for (ActiveSequence& sequence : request.sequences()) {
    if (sequence.kv || !sequence.needs_row) continue;
    // Wait for a sibling's prefill, which this sequence can then share.
    if (std::ranges::any_of(request.sequences(), is_prefilling)) return false;
    KvCache::Match match = cache_.find(request.lookup(sequence));
    while (!fits(cells_to_allocate(request, sequence, match))) {
      const bool preempts_itself = running_.size() > 1 && running_.back().get() == &request;
      if (!preempt_for_room(false) || preempts_itself) return false;
      match = cache_.find(request.lookup(sequence));
    }
    if (restores(request, sequence, match)) return restore(request, sequence);
    sequence.kv = cache_.acquire(request.lookup(sequence), match);
    if (!fits(sequence.uncomputed())) {  // It could not resume where the match said.
      sequence.kv = {};
      return false;
    }
    reserved_ += sequence.uncomputed();
    request.on_scheduled(sequence.kv.length(), stats_);
  }
  return true;
}

// Loads a hand-over into the request's first sequence. A failure ends the request.
bool Scheduler::restore(ActiveRequest& request, ActiveSequence& sequence) {
  request.guarded([&] {
    const Lookup lookup = request.lookup(sequence);
    sequence.kv = cache_.acquire(lookup, {});
    const std::size_t shared = cache_.restore(sequence.kv, lookup, request.handover()->state);
    reserved_ += sequence.uncomputed();
    stats_.prompt_tokens_restored += sequence.kv.length() - shared;
    request.on_scheduled(shared, stats_);
  });
  return !request.finished();
}

// A call that has nothing running takes the place of the latest request of the call that has most.
bool Scheduler::give_turn(ActiveRequest& newcomer) {
  if (!all_allocated_ || !admitting_ || has_room_for(newcomer, newcomer.length())) return false;
  const CallCounts counts = count_calls(running_);
  const auto most = std::ranges::max_element(counts, {}, &CallCounts::value_type::second);
  if (most == counts.end() || most->second < 2 || counts.contains(newcomer.prepared().call))
    return false;
  std::size_t latest = running_.size() - 1;
  while (running_[latest]->prepared().call != most->first) --latest;
  const ActiveRequest& victim = *running_[latest];
  const std::size_t kv_sequences = kv_sequences_ - victim.width() + newcomer.width();
  if (kv_sequences > cache_.limits().max_sequences ||
      reserved_ + newcomer.length() + kHeadroomSteps * kv_sequences >
          cache_.room() + victim.length()) {
    return false;
  }
  preempt(latest);
  newcomer.overtaken_steps =
      WaitingQueue::kPatientSteps + 1;  // No other request may take the place.
  return true;
}

// Prompts are prefilled one after another, which gives the earliest first tokens on average. Those
// under half the length of the current one may go ahead, on half of the budget.
void Scheduler::schedule_prefill(const std::vector<ActiveRequest*>& waiting, std::size_t budget) {
  struct Prompt {
    ActiveRequest* request;
    std::size_t left;
  };
  std::vector<Prompt> prompts;
  for (const auto& request : running_) {
    if (const std::size_t left = prefill_left(*request)) prompts.push_back({request.get(), left});
  }
  for (std::size_t place = 0; place < waiting.size(); ++place) {
    // More of a prompt may have been cached since it came, so the first few are looked up anyway.
    ActiveRequest* request = waiting[place];
    if (has_room_for(*request, place < kFruitlessLookups / 2 ? 0 : request->expected_prefill)) {
      prompts.push_back({request, request->expected_prefill});
    }
  }
  if (prompts.empty()) return;

  std::vector<Prompt> short_prompts;
  std::ranges::copy_if(prompts, std::back_inserter(short_prompts),
                       [&](const Prompt& prompt) { return 2 * prompt.left < prompts[0].left; });
  std::ranges::stable_sort(short_prompts, {}, &Prompt::left);

  lookups_left_ = kFruitlessLookups;
  const auto schedule = [&](const std::vector<Prompt>& queue, std::size_t most) {
    std::size_t tokens = 0;
    for (const Prompt& prompt : queue) {
      if (tokens == most) break;
      const bool is_running =
          std::ranges::find(running_, prompt.request, &std::unique_ptr<ActiveRequest>::get) !=
          running_.end();
      if (is_running || admit(*prompt.request))
        tokens += schedule_chunk(*prompt.request, most - tokens);
    }
    return tokens;
  };
  if (prompts[0].left + (short_prompts.empty() ? 0 : short_prompts[0].left) > budget) {
    budget -= schedule(short_prompts, budget / 2);
  }
  schedule(prompts, budget);
}

bool Scheduler::has_room_for(const ActiveRequest& request, std::size_t cells) const {
  if (running_.empty()) return true;
  const std::size_t kv_sequences = kv_sequences_ + request.width();
  return admitting_ && all_allocated_ && running_.size() < options_.max_batch_size &&
         kv_sequences <= cache_.limits().max_sequences &&
         fits(cells + kHeadroomSteps * kv_sequences);
}

bool Scheduler::admit(ActiveRequest& request) {
  if (!running_.empty()) {
    if (lookups_left_ == 0 || !has_room_for(request, 0)) return false;
    const ActiveSequence& sequence =
        *std::ranges::find_if(request.sequences(), &ActiveSequence::needs_row);
    const KvCache::Match match = cache_.find(request.lookup(sequence));
    const std::size_t cells =
        cells_to_allocate(request, sequence, match) + request.length() - sequence.tokens.size();
    if (!has_room_for(request, cells) || would_repeat_a_prefill(request, match.length)) {
      request.expected_prefill = request.length() - match.length;
      --lookups_left_;
      return false;
    }
  }
  kv_sequences_ += request.width();
  running_.push_back(waiting_.take(request));
  all_allocated_ = allocate_cache(request);
  return true;
}

// Whether another request is prefilling a prefix that this one could soon share. Only multiples of
// the stride count, so the wait reveals no more about another's prompt than the cache does.
bool Scheduler::would_repeat_a_prefill(const ActiveRequest& request, std::size_t cached) const {
  const ActiveSequence& sequence = request.sequences().front();
  const auto reusable = std::span(sequence.tokens).first(request.first_wanted(sequence));
  return !request.handover() && std::ranges::any_of(running_, [&](const auto& other) {
    if (other->prepared().salt != request.prepared().salt) return false;
    if (std::ranges::none_of(other->sequences(), is_prefilling)) return false;
    const std::size_t common = common_length(reusable, other->prepared().prompt);
    return common - common % ReuseRule::kStride >= cached + ReuseRule::kStride;
  });
}

// Returns how much of the budget it took. Only a tile that must be whole takes more than that.
std::size_t Scheduler::schedule_chunk(ActiveRequest& request, std::size_t budget) {
  budget = std::min(budget, tokens_left_);
  std::size_t taken = 0;
  bool waits_for_tile = false;
  for (ActiveSequence& sequence : request.sequences()) {
    if (!is_busy(sequence)) continue;
    const std::size_t ready = sequence.kv.until_checkpoint(sequence.uncomputed());
    std::size_t tokens = std::min(ready - std::min(ready, sequence.scheduled_tokens),
                                  budget - std::min(taken, budget));
    if (const std::size_t wanted = request.first_wanted(sequence);
        wanted + 1 < sequence.tokens.size()) {
      const std::size_t unscored =
          wanted - std::min(wanted, sequence.kv.length() + sequence.scheduled_tokens);
      tokens = std::min(tokens, unscored + scored_rows_left_);
      scored_rows_left_ -= tokens - std::min(tokens, unscored);
    }
    const std::size_t begin = sequence.kv.length() + sequence.scheduled_tokens;
    const std::size_t end =
        request.images().pass_end(begin, begin + tokens, begin + tokens_left_ - taken);
    waits_for_tile |= tokens > 0 && end == begin;
    tokens = end - begin;
    sequence.scheduled_tokens += tokens;
    taken += tokens;
  }
  tokens_left_ -= taken;
  // Later prompts would only add to the streams that leave the tile no room.
  return waits_for_tile ? budget : std::min(taken, budget);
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
  const auto cancel_in = [&](const auto& requests) {
    bool any = false;
    for (const auto& request : requests) {
      if (!all && !request->prepared().channel->cancelled) continue;
      request->cancel();
      any = true;
    }
    return any;
  };
  cancel_in(running_);
  cancelled_waiting_ |= cancel_in(waiting_.requests());
}

void Scheduler::reap(ActiveRequests& done) {
  const std::size_t before = running_.size();
  move_finished(running_, done);
  admitting_ |= running_.size() < before;
  if (std::exchange(cancelled_waiting_, false)) move_finished(waiting_.requests(), done);
}

}  // namespace tokendraw::engine
