#include "engine/cache.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>
#include <utility>

namespace tokendraw::engine {
namespace {

// A call to truncate() may scan the whole cache, so a full cache does not evict cell by cell.
constexpr std::size_t kEvictionsPerCache = 128;

}  // namespace

Slot::Slot(Slot&& other) noexcept : cache_(std::exchange(other.cache_, nullptr)), id_(other.id_) {}

Slot& Slot::operator=(Slot&& other) noexcept {
  Slot taken(std::move(other));
  std::swap(cache_, taken.cache_);
  std::swap(id_, taken.id_);
  return *this;
}

Slot::~Slot() {
  if (cache_) cache_->release(id_);
}

Slot Slot::fork() const {
  return cache_ ? cache_->acquire({.source = id_, .length = length()}) : Slot();
}

void Slot::shorten(std::size_t length) {
  if (cache_) cache_->shorten(id_, length);
}

std::string Slot::save() const { return length() > 0 ? cache_->model_.save(id_) : std::string(); }

void Slot::keep_for_reuse() {
  if (cache_) std::exchange(cache_, nullptr)->keep(id_);
}

void Cache::CellCount::add(std::span<const Cell> path) {
  for (const Cell cell : path | std::views::reverse) {
    if (references_[cell]++ > 0) break;
    ++count_;
  }
}

std::size_t Cache::CellCount::remove(std::span<const Cell> path) {
  const std::size_t before = count_;
  for (const Cell cell : path | std::views::reverse) {
    if (--references_[cell] > 0) break;
    --count_;
  }
  return before - count_;
}

void Cache::CellCount::extend(Cell cell) {
  if (cell >= references_.size()) references_.resize(cell + 1);
  references_[cell] = 1;
  ++count_;
}

Cache::Cache(Model& model, std::size_t max_reusable)
    : model_(model),
      limits_(model.limits()),
      max_reusable_(max_reusable),
      sequences_(limits_.max_sequences) {
  for (auto id = static_cast<SequenceId>(sequences_.size()); id-- > 0;) {
    free_sequences_.push_back(id);
  }
}

// Leaves the model empty, for another engine.
Cache::~Cache() { drop_reusable(); }

Cache::Match Cache::find(std::span<const TokenId> tokens) const {
  Match best;
  for (std::size_t id = 0; id < sequences_.size(); ++id) {
    const Sequence& sequence = sequences_[id];
    const std::size_t length = std::ranges::mismatch(tokens, sequence.tokens).in1 - tokens.begin();
    if (length == 0 || length < best.length) continue;
    const auto cells = std::span(sequence.cells).first(length);
    const std::size_t held =
        std::ranges::partition_point(cells, [&](Cell cell) { return held_.contains(cell); }) -
        cells.begin();
    if (length > best.length || held > best.held) {
      best = {.source = static_cast<SequenceId>(id), .length = length, .held = held};
    }
  }
  return best;
}

Slot Cache::acquire(const Match& match) {
  if (!has_slot()) throw std::logic_error("every sequence of the cache is held");
  if (match.length > 0) sequences_[match.source].last_used = ++clock_;
  if (free_sequences_.empty()) {
    const SequenceId victim = *least_recently_used();
    if (match.length > 0 && victim == match.source) {
      shorten(victim, match.length);
      hold(victim);
      return {*this, victim};
    }
    release(victim);
  }
  const SequenceId id = free_sequences_.back();
  if (match.length > 0) {
    model_.share(match.source, id, match.length);
    copy_start(match, id);
  }
  free_sequences_.pop_back();
  hold(id);
  return {*this, id};
}

std::size_t Cache::restore(Slot& slot, std::span<const TokenId> tokens, std::string_view state) {
  make_room(tokens.size());
  const Match match = find(tokens);
  model_.restore(slot.id(), state, tokens.size(), match.source, match.length);
  if (match.length > 0) {
    copy_start(match, slot.id());
    held_.add(sequences_[slot.id()].cells);
  }
  for (const TokenId token : tokens.subspan(match.length)) record(slot.id(), token);
  return match.length;
}

std::optional<LogitsView> Cache::forward(std::span<const BatchToken> batch) {
  make_room(batch.size());
  std::optional<LogitsView> logits;
  try {
    logits = model_.forward(batch);
  } catch (...) {
    // The model may have cached part of the batch.
    for (const BatchToken& token : batch) {
      if (std::cmp_equal(token.position, sequences_[token.sequence].tokens.size())) {
        model_.truncate(token.sequence, token.position);
      }
    }
    throw;
  }
  if (logits) {
    for (const BatchToken& token : batch) record(token.sequence, token.token);
  }
  return logits;
}

void Cache::drop_reusable() {
  while (const auto id = least_recently_used()) release(*id);
}

void Cache::hold(SequenceId id) {
  sequences_[id].state = State::held;
  held_.add(sequences_[id].cells);
  ++held_sequences_;
}

void Cache::let_go(SequenceId id) {
  sequences_[id].state = State::reusable;
  held_.remove(sequences_[id].cells);
  --held_sequences_;
}

void Cache::keep(SequenceId id) {
  Sequence& kept = sequences_[id];
  if (kept.tokens.empty()) return release(id);
  // Its own prefixes, such as the turn before in a chat, are of no more use.
  for (std::size_t other = 0; other < sequences_.size(); ++other) {
    const std::vector<TokenId>& tokens = sequences_[other].tokens;
    if (sequences_[other].state == State::reusable && tokens.size() <= kept.tokens.size() &&
        std::equal(tokens.begin(), tokens.end(), kept.tokens.begin())) {
      release(static_cast<SequenceId>(other));
    }
  }
  let_go(id);
  kept.last_used = ++clock_;
  while (reusable() > max_reusable_) {
    const SequenceId victim = *least_recently_used();
    if (victim == id) break;
    evict(victim, reusable() - max_reusable_);
  }
  // Many short requests would otherwise fill that budget, and slow every step for little reuse.
  constexpr std::size_t kMostReusableSequences = 16;
  if (sequences_.size() - free_sequences_.size() - held_sequences_ > kMostReusableSequences) {
    release(*least_recently_used());
  }
}

void Cache::release(SequenceId id) {
  if (sequences_[id].state == State::held) let_go(id);
  shorten(id, 0);
  sequences_[id].state = State::free;
  free_sequences_.push_back(id);
}

void Cache::shorten(SequenceId id, std::size_t length) {
  Sequence& sequence = sequences_[id];
  if (length >= sequence.tokens.size()) return;
  model_.truncate(id, length);
  const std::span<const Cell> cells = sequence.cells;
  if (sequence.state == State::held) {
    held_.add(cells.first(length));
    held_.remove(cells);
  }
  used_.add(cells.first(length));
  const auto freed = cells.last(used_.remove(cells));
  free_cells_.insert(free_cells_.end(), freed.begin(), freed.end());
  sequence.tokens.resize(length);
  sequence.cells.resize(length);
}

void Cache::copy_start(const Match& match, SequenceId to) {
  const Sequence& source = sequences_[match.source];
  Sequence& copy = sequences_[to];
  copy.tokens.assign(source.tokens.begin(), source.tokens.begin() + match.length);
  copy.cells.assign(source.cells.begin(), source.cells.begin() + match.length);
  used_.add(copy.cells);
}

void Cache::record(SequenceId id, TokenId token) {
  auto cell = static_cast<Cell>(used_.count());
  if (!free_cells_.empty()) {
    cell = free_cells_.back();
    free_cells_.pop_back();
  }
  used_.extend(cell);
  held_.extend(cell);
  sequences_[id].tokens.push_back(token);
  sequences_[id].cells.push_back(cell);
}

void Cache::make_room(std::size_t cells) {
  while (used_.count() + cells > limits_.cache_tokens) {
    const std::optional<SequenceId> victim = least_recently_used();
    if (!victim) throw std::logic_error("a batch was planned that the cache cannot hold");
    evict(*victim, std::max(used_.count() + cells - limits_.cache_tokens,
                            limits_.cache_tokens / kEvictionsPerCache));
  }
}

// A sequence is evicted from its end, since its start is the likelier to be asked for again.
void Cache::evict(SequenceId victim, std::size_t cells) {
  const std::size_t length = sequences_[victim].tokens.size();
  const std::size_t before = used_.count();
  shorten(victim, length - std::min(cells, length));
  // Fewer are freed if the rest is shared, and then others keep it cached.
  if (cells >= length || before - used_.count() < cells) release(victim);
}

std::optional<SequenceId> Cache::least_recently_used() const {
  std::optional<SequenceId> oldest;
  for (SequenceId id = 0; std::cmp_less(id, sequences_.size()); ++id) {
    if (sequences_[id].state != State::reusable) continue;
    if (!oldest || sequences_[id].last_used < sequences_[*oldest].last_used) oldest = id;
  }
  return oldest;
}

}  // namespace tokendraw::engine
