#include "llama/sequence_cache.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "llama/machine.h"
#include "llama/weights_digest.h"

namespace tokendraw::llama {
namespace {

// Free memory is read from several of the kernel's files, which is too slow for every eviction.
constexpr std::chrono::milliseconds kMemoryCheckPeriod{250};

// Empties a spare sequence when its use ends.
struct SpareInUse {
  Context& context;
  SequenceId spare;
  ~SpareInUse() { context.clear(spare); }
};

}  // namespace

SequenceCache::SequenceCache(Weights weights, const std::filesystem::path& file,
                             const ContextPlan& plan)
    : weights_(std::move(weights)),
      plan_(plan),
      context_(weights_.get(), plan_.params, plan_.most_cells),
      reaches_(plan.limits.max_sequences),
      positions_(plan.limits.max_sequences),
      file_(std::filesystem::absolute(file)),
      cells_(plan.limits.max_sequences) {}

void SequenceCache::share(SequenceId from, SequenceId to, std::size_t length) {
  if (length_of(to) != 0 || length > length_of(from)) {
    throw std::runtime_error("share needs an empty sequence, and tokens that are cached");
  }
  if (length == 0) return;
  update_reach(from);
  context_.copy(from, to, 0, positions_[from].of(length));
  positions_[to] = positions_[from];
  positions_[to].cut(length);
  cells_[to].assign(cells_[from].begin(), cells_[from].begin() + length);
  reaches_[to] = reaches_[from];
  if (!reaches_[to].covers(length)) lose(to);
}

void SequenceCache::truncate(SequenceId sequence, std::size_t length) {
  if (length >= length_of(sequence)) return;
  update_reach(sequence);
  cut(sequence, length);
}

std::size_t SequenceCache::resumable(SequenceId sequence, std::size_t length) {
  length = std::min(length, length_of(sequence));
  update_reach(sequence);
  return reaches_[sequence].covers(length) ? length : 0;
}

std::string SequenceCache::checkpoint(SequenceId sequence) {
  return state_of(sequence, Part::checkpoint);
}

void SequenceCache::resume(SequenceId sequence, std::string_view checkpoint) {
  const std::size_t length = length_of(sequence);
  if (!layout().forgets()) throw std::runtime_error("this model has no checkpoints");
  reaches_[sequence] = Reach::lost();
  load(sequence, checkpoint, Part::checkpoint, std::min(length, layout().format.window));
  if (!ends_at(sequence, length)) {
    throw std::runtime_error("cannot resume from a checkpoint: it has another length");
  }
  set_whole(sequence);
}

// Half of what is free, so that several servers can share a machine. Parking only moves bytes
// from free to parked, so their sum stays true between checks.
std::size_t SequenceCache::parking_limit(std::size_t parked) {
  if (const auto now = Clock::now(); now >= next_memory_check_) {
    next_memory_check_ = now + kMemoryCheckPeriod;
    room_ = parked + available_memory();
  }
  return std::min(plan_.parking_bytes, (room_ - std::min(room_, plan_.host_weight_bytes)) / 2);
}

std::string SequenceCache::park(SequenceId sequence, std::size_t begin, std::size_t end,
                                SequenceId spare) {
  if (length_of(spare) != 0 || begin >= end || end > length_of(sequence)) {
    throw std::runtime_error("park needs an empty sequence, and tokens that are cached");
  }
  if (!positions_[sequence].are_indices(end)) {
    throw std::runtime_error("a tile in a grid cannot be parked");
  }
  const SpareInUse in_use{context_, spare};
  context_.copy(sequence, spare, begin, end);
  // What the model forgets belongs in checkpoints, and is far larger.
  if (layout().format.window > 0) load(spare, layout().least_window, Part::checkpoint, 1);
  drop_recurrent_state(spare);
  return context_.state_of(spare, Part::whole);
}

void SequenceCache::unpark(SequenceId sequence, std::string_view state, std::size_t length,
                           SequenceId spare) {
  if (length_of(spare) != 0) throw std::runtime_error("unpark needs an empty sequence");
  const SpareInUse in_use{context_, spare};
  const StateFormat& format = layout().format;
  const std::size_t bytes = state.size() - std::min(state.size(), format.window_token_bytes);
  load(spare, state, Part::whole, bytes / std::max<std::size_t>(format.token_bytes, 1) + 1);
  // Of a model that forgets, libllama tells only the positions that were left out.
  if (!layout().forgets() &&
      (std::cmp_greater(context_.first_position(spare), length_of(sequence)) ||
       std::cmp_less(context_.last_position(spare) + 1, length))) {
    throw std::runtime_error("the parked state lacks the tokens that come next");
  }
  context_.copy(spare, sequence, length_of(sequence), length);
  extend(sequence, length);
  if (layout().forgets()) lose(sequence);
}

StateFormat SequenceCache::state_format() {
  StateFormat format = measure_layout(context_).format;
  // libllama has no version of its own to ask for, but is built from one commit with ggml.
  format.identity = weights_digest(file_) + format.identity + ggml_type_name(plan_.params.type_k) +
                    ' ' + ggml_version() + ' ' + ggml_commit() + ' ' +
                    std::to_string(LLAMA_STATE_SEQ_VERSION) + ' ' +
                    std::to_string(static_cast<int>(plan_.rope));
  return format;
}

std::string SequenceCache::save(SequenceId sequence) { return state_of(sequence, Part::whole); }

void SequenceCache::restore(SequenceId to, std::string_view state, std::size_t length,
                            SequenceId from, std::size_t shared) {
  if (length_of(to) != 0 || length > limits().max_seq_len ||
      shared > std::min(length, length_of(from))) {
    throw std::runtime_error("restore needs an empty sequence, and shared tokens that are cached");
  }
  load(to, state, Part::whole, length);
  try {
    if (!std::cmp_equal(context_.last_position(to) + 1, length)) {
      throw std::runtime_error("cannot restore a saved state: it has another length");
    }
    const bool needs_checkpoint = shared > 0 && layout().forgets();
    const std::string own = needs_checkpoint ? context_.state_of(to, Part::checkpoint) : "";
    if (shared > 0) {
      context_.remove(to, 0, shared);
      share(from, to, shared);
    }
    extend(to, length);
    needs_checkpoint ? resume(to, own) : set_whole(to);
  } catch (...) {
    cut(to, 0);
    throw;
  }
}

std::size_t SequenceCache::length_of(SequenceId sequence) const {
  if (static_cast<std::size_t>(sequence) >= cells_.size()) {
    throw std::runtime_error("there is no sequence " + std::to_string(sequence));
  }
  return cells_[sequence].size();
}

bool SequenceCache::ends_at(SequenceId sequence, std::size_t length) const {
  return std::cmp_equal(context_.last_position(sequence) + 1,
                        length == 0 ? 0 : positions_[sequence].of(length - 1) + 1);
}

void SequenceCache::extend(SequenceId sequence, std::size_t length) {
  while (cells_[sequence].size() < length) cells_[sequence].push_back(next_cell_++);
}

void SequenceCache::update_reach(SequenceId sequence) {
  const std::size_t window = layout().format.window;
  if (window == 0 || length_of(sequence) == 0) return;
  reaches_[sequence].update(context_.first_position(sequence), window, length_of(sequence));
}

void SequenceCache::set_whole(SequenceId sequence) {
  if (!layout().forgets()) return;
  const llama_pos first = layout().is_recurrent ? -1 : context_.first_position(sequence);
  reaches_[sequence] = first == 0 ? Reach() : Reach(length_of(sequence), first);
}

void SequenceCache::lose(SequenceId sequence) {
  reaches_[sequence] = Reach::lost();
  drop_recurrent_state(sequence);
}

void SequenceCache::drop_recurrent_state(SequenceId sequence) {
  if (layout().is_recurrent) load(sequence, layout().no_state, Part::checkpoint, 0);
}

void SequenceCache::cut(SequenceId sequence, std::size_t length) {
  if (length == 0) {
    context_.clear(sequence);
    reaches_[sequence] = {};
  } else {
    if (layout().is_recurrent || !reaches_[sequence].covers(length)) lose(sequence);
    context_.remove(sequence, positions_[sequence].of(length));
  }
  positions_[sequence].cut(length);
  cells_[sequence].resize(length);
}

std::string SequenceCache::state_of(SequenceId sequence, Part part) {
  if (resumable(sequence, length_of(sequence)) == 0) {
    throw std::runtime_error("a sequence that is empty, or cannot go on, has no state");
  }
  return context_.state_of(sequence, part);
}

// The state has at most `tokens`.
void SequenceCache::load(SequenceId to, std::string_view state, Part part, std::size_t tokens) {
  context_.load(to, state, part, room_maker(tokens));
}

std::function<bool()> SequenceCache::room_maker(std::size_t tokens) {
  return [this, tokens, has_trimmed = false]() mutable {
    const bool has_cells = cells_needed() + tokens <= context_.cells();
    return has_cells ? !std::exchange(has_trimmed, true) && trim_windows() : context_.grow();
  };
}

// With full attention, or if more, with each sequence's window apart from the others'.
std::size_t SequenceCache::cells_needed() const {
  std::size_t cells = 0, window_cells = 0;
  for (SequenceId id = 0; std::cmp_less(id, cells_.size()); ++id) {
    std::size_t shared = 0;
    for (SequenceId other = 0; other < id && shared < length_of(id); ++other) {
      shared = std::max(shared, shared_cells(id, other));
    }
    cells += length_of(id) - shared;
    window_cells += std::min(length_of(id), layout().format.window);
  }
  return std::max(cells, window_cells);
}

// libllama reuses no cell that two sequences hold, even when it has left both their windows. A
// checkpoint has only the window, so loading its own frees a sequence of them.
bool SequenceCache::trim_windows() {
  const std::size_t window = layout().format.window;
  std::vector<std::pair<SequenceId, std::string>> waiting;
  for (SequenceId id = 0; window > 0 && std::cmp_less(id, cells_.size()); ++id) {
    const std::size_t held = context_.last_position(id) - context_.first_position(id) + 1;
    if ((layout().is_recurrent ? length_of(id) : held) <= window) continue;
    std::string own = context_.state_of(id, Part::checkpoint);
    if (!context_.try_load(id, own, Part::checkpoint)) waiting.emplace_back(id, std::move(own));
  }
  // These had no room until the others let go as well.
  std::vector<Reach> kept;
  kept.reserve(waiting.size());
  for (const auto& [id, own] : waiting) kept.push_back(std::exchange(reaches_[id], Reach::lost()));
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    context_.load(waiting[i].first, waiting[i].second, Part::checkpoint,
                  [&] { return context_.grow(); });
    reaches_[waiting[i].first] = kept[i];
  }
  return window > 0;
}

std::size_t SequenceCache::shared_cells(SequenceId one, SequenceId other) const {
  const auto places = std::views::iota(std::size_t{0}, std::min(length_of(one), length_of(other)));
  const auto is_shared = [&](std::size_t i) { return cells_[one][i] == cells_[other][i]; };
  return std::ranges::partition_point(places, is_shared) - places.begin();
}

}  // namespace tokendraw::llama
