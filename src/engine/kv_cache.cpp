#include "engine/kv_cache.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>
#include <utility>

namespace tokendraw::engine {
namespace {

// A call to truncate() may scan the whole cache, so a full cache does not evict cell by cell.
constexpr std::size_t kEvictionsPerCache = 128;

// Every lookup compares the prompt with each of them.
constexpr std::size_t kMostReusableSequences = 64;

}  // namespace

KvSequence::KvSequence(KvSequence&& other) noexcept
    : cache_(std::exchange(other.cache_, nullptr)), id_(other.id_) {}

KvSequence& KvSequence::operator=(KvSequence&& other) noexcept {
  KvSequence taken(std::move(other));
  std::swap(cache_, taken.cache_);
  std::swap(id_, taken.id_);
  return *this;
}

KvSequence::~KvSequence() {
  if (cache_) cache_->release(id_);
}

KvSequence KvSequence::fork() const { return cache_ ? cache_->fork(id_) : KvSequence(); }

void KvSequence::end_here() {
  if (cache_) add_end(cache_->sequences_[id_].ends, length());
}

void KvSequence::shorten(std::size_t length) {
  if (length < this->length()) cache_->rewind(id_, length);
}

void KvSequence::mark(std::size_t length) {
  if (cache_) cache_->sequences_[id_].mark = length;
}

std::string KvSequence::save() const {
  return length() > 0 ? cache_->model_.save(id_) : std::string();
}

void KvSequence::keep_for_reuse() {
  if (cache_) std::exchange(cache_, nullptr)->keep(id_);
}

void KvCache::CellCount::add(std::span<const Cell> path) {
  for (const Cell cell : path | std::views::reverse) {
    if (references_[cell]++ > 0) break;
    ++count_;
  }
}

std::size_t KvCache::CellCount::remove(std::span<const Cell> path) {
  const std::size_t before = count_;
  for (const Cell cell : path | std::views::reverse) {
    if (--references_[cell] > 0) break;
    --count_;
  }
  return before - count_;
}

void KvCache::CellCount::extend(Cell cell) {
  if (cell >= references_.size()) references_.resize(cell + 1);
  references_[cell] = 1;
  ++count_;
}

KvCache::KvCache(Model& model, const Tokenizer& tokenizer, const EngineOptions& options)
    : model_(model),
      limits_(model.limits()),
      keeps_ended_(options.prefix_reuse != PrefixReuse::off),
      max_reusable_(options.max_reusable_tokens.value_or(limits_.idle_tokens)),
      max_parked_bytes_(keeps_ended_ ? options.prompt_cache_bytes : 0),
      rule_(options.prefix_reuse, tokenizer.info().eos_ids),
      sequences_(limits_.max_sequences) {
  for (auto id = static_cast<SequenceId>(sequences_.size()); id-- > 0;) {
    free_sequences_.push_back(id);
  }
}

// Leaves the model empty, for another engine.
KvCache::~KvCache() { drop_reusable(); }

KvCache::Match KvCache::find(const Lookup& lookup) const {
  Match ready;  // Goes on from a sequence as it is.
  Match cells;  // Has the most cells, but may need a checkpoint.
  for (SequenceId id = 0; std::cmp_less(id, sequences_.size()); ++id) {
    const Sequence& sequence = sequences_[id];
    if (sequence.tokens.empty() || sequence.salt != lookup.salt) continue;
    const auto common = lookup.tokens.first(common_length(lookup.tokens, sequence.tokens));
    const std::size_t length = std::min(lookup.most, rule_.reusable(common, sequence.ends));
    consider(ready, id, resumable(id, length));
    if (limits_.has_checkpoints) consider(cells, id, length);
  }
  Match& unparked = limits_.has_checkpoints ? cells : ready;
  unparked.parked = parked_.find(lookup.tokens, lookup.salt);
  unparked.length = std::max(unparked.shared, std::min(lookup.most, unparked.parked.length));

  ready.matched = cells.matched = unparked.length;
  const CheckpointPtr saved = checkpoints_.find(lookup.tokens.first(cells.length), lookup.salt);
  if (!saved || saved->length() <= ready.length) return ready;
  cells.length = saved->length();
  cells.shared = std::min(cells.shared, cells.length);
  // If the parked tokens do not load, those before them are of no use either.
  cells.held = cells.shared < cells.length ? 0 : std::min(cells.held, cells.length);
  return cells;
}

// Takes the first `length` tokens of a sequence in place of `best`, if they are more or cost less.
void KvCache::consider(Match& best, SequenceId id, std::size_t length) const {
  if (length == 0 || length < best.shared) return;
  const auto cells = std::span(sequences_[id].cells).first(length);
  const std::size_t held =
      std::ranges::partition_point(cells, [&](Cell cell) { return held_.contains(cell); }) -
      cells.begin();
  if (length > best.shared || held > best.held) {
    best = {.length = length, .source = id, .shared = length, .held = held};
  }
}

// Rounds down until both the model and the rule agree. The rule allows `length` itself.
std::size_t KvCache::resumable(SequenceId id, std::size_t length) const {
  const Sequence& sequence = sequences_[id];
  while (length > 0) {
    const std::size_t fewer = model_.resumable(id, length);
    if (fewer == length) break;
    length = rule_.reusable(std::span(sequence.tokens).first(fewer), sequence.ends);
  }
  return length;
}

KvSequence KvCache::acquire(const Lookup& lookup, const Match& match) {
  const bool leaves_checkpoints = limits_.has_checkpoints && max_parked_bytes_ > 0;
  const std::size_t contested_length = leaves_checkpoints ? contested(lookup) : 0;
  KvSequence kv(*this, share(match.source, match.shared));
  Sequence& sequence = sequences_[kv.id()];
  sequence.salt = lookup.salt;
  sequence.ends = {lookup.prompt_length};
  unpark(kv.id(), match);
  rewind(kv.id(), kv.length());
  sequence.mark = lookup.mark;
  if (leaves_checkpoints) {
    checkpoints_.touch(lookup.tokens.first(lookup.most), lookup.salt, sequence.ends);
    sequence.plan = {
        lookup.tokens.first(lookup.prompt_length),
        {.resumed = kv.length(), .matched = match.matched, .contested = contested_length},
        rule_};
  }
  return kv;
}

KvSequence KvCache::fork(SequenceId id) {
  KvSequence kv(*this, share(id, sequences_[id].tokens.size()));
  sequences_[kv.id()].salt = sequences_[id].salt;
  sequences_[kv.id()].ends = sequences_[id].ends;
  sequences_[kv.id()].plan = sequences_[id].plan;
  return kv;
}

// A held sequence with the first `length` tokens of `source`.
SequenceId KvCache::share(SequenceId source, std::size_t length) {
  if (!has_free_sequence()) throw std::logic_error("every sequence of the cache is held");
  if (length > 0) sequences_[source].last_used = ++clock_;
  // One is freed early, since parking needs a spare.
  const std::optional<SequenceId> victim =
      free_sequences_.size() <= 1 ? least_recently_used() : std::nullopt;
  const bool takes_source = victim == source && length > 0;
  if (victim && !takes_source && (park(*victim) || free_sequences_.empty())) release(*victim);
  if (free_sequences_.empty()) {
    cut(source, length);
    hold(source);
    return source;
  }
  const SequenceId id = free_sequences_.back();
  if (length > 0) {
    model_.share(source, id, length);
    copy_start(source, id, length);
  }
  free_sequences_.pop_back();
  hold(id);
  return id;
}

std::size_t KvCache::restore(KvSequence& kv, const Lookup& lookup, std::string_view state) {
  const auto tokens = lookup.tokens.first(lookup.most);
  make_room(tokens.size());
  const Match match = find(lookup);
  model_.restore(kv.id(), state, tokens.size(), match.source, match.shared);
  if (match.shared > 0) {
    copy_start(match.source, kv.id(), match.shared);
    held_.add(sequences_[kv.id()].cells);
  }
  for (const TokenId token : tokens.subspan(match.shared)) record(kv.id(), token);
  return match.shared;
}

std::optional<LogitsView> KvCache::forward(std::span<const BatchToken> batch,
                                           std::span<const ImageToken* const> images) {
  make_room(batch.size());
  std::vector<BatchToken> firsts;  // Of each sequence, if the model has checkpoints.
  for (const BatchToken& token : batch) {
    if (limits_.has_checkpoints &&
        std::cmp_equal(token.position, sequences_[token.sequence].tokens.size())) {
      take_due_checkpoints(token.sequence);
      firsts.push_back(token);
    }
  }
  std::optional<LogitsView> logits;
  try {
    logits = images.empty() ? model_.forward(batch) : model_.forward_with_images(batch, images);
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
    for (const BatchToken& first : firsts) take_passed_checkpoints(first.sequence, first.position);
  }
  return logits;
}

void KvCache::drop_reusable() {
  while (const auto id = least_recently_used()) release(*id);
}

bool KvCache::park_oldest() {
  if (!can_park()) return false;
  const SequenceId oldest = *least_recently_used();
  if (!park(oldest)) return false;
  release(oldest);
  return true;
}

void KvCache::hold(SequenceId id) {
  sequences_[id].state = State::held;
  held_.add(sequences_[id].cells);
  ++held_sequences_;
}

void KvCache::let_go(SequenceId id) {
  Sequence& sequence = sequences_[id];
  sequence.state = State::reusable;
  sequence.plan = {};
  sequence.mark = 0;
  sequence.marked.reset();
  held_.remove(sequence.cells);
  --held_sequences_;
}

void KvCache::keep(SequenceId id) {
  Sequence& kept = sequences_[id];
  if (kept.tokens.empty() || !keeps_ended_) return release(id);
  // Its own prefixes, such as the turn before in a chat, are of no more use.
  for (SequenceId other = 0; std::cmp_less(other, sequences_.size()); ++other) {
    const Sequence& prefix = sequences_[other];
    if (prefix.state == State::reusable && prefix.salt == kept.salt &&
        common_length(prefix.tokens, kept.tokens) == prefix.tokens.size() &&
        rule_.supersedes(kept.tokens, kept.ends, prefix.tokens.size())) {
      release(other);
    }
  }
  let_go(id);
  kept.last_used = ++clock_;
  while (reusable() > max_reusable_) {
    const SequenceId victim = *least_recently_used();
    if (victim == id) break;
    evict(victim, reusable() - max_reusable_);
  }
  if (reusable_sequences() > std::min(limits_.idle_sequences, kMostReusableSequences)) {
    evict(*least_recently_used(), limits_.cache_tokens);
  }
}

void KvCache::release(SequenceId id) {
  if (sequences_[id].state == State::held) let_go(id);
  cut(id, 0);
  sequences_[id].state = State::free;
  free_sequences_.push_back(id);
}

// Leaves a held sequence with the most tokens, up to `length`, from which it can go on.
void KvCache::rewind(SequenceId id, std::size_t length) {
  const Sequence& sequence = sequences_[id];
  const std::size_t ready = length > 0 ? model_.resumable(id, length) : 0;
  if (ready < length) {
    CheckpointPtr best = checkpoints_.find(std::span(sequence.tokens).first(length), sequence.salt);
    const CheckpointPtr& own = sequence.marked;
    if (own && own->length() <= length && (!best || best->length() < own->length())) best = own;
    if (best && best->length() > ready) return cut(id, resume(id, best) ? best->length() : 0);
  }
  cut(id, ready);
}

// The sequence may be unable to go on from there.
void KvCache::cut(SequenceId id, std::size_t length) {
  Sequence& sequence = sequences_[id];
  if (length >= sequence.tokens.size()) return;
  model_.truncate(id, length);
  if (sequence.marked && sequence.marked->length() > length) sequence.marked.reset();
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

void KvCache::copy_start(SequenceId from, SequenceId to, std::size_t length) {
  const Sequence& source = sequences_[from];
  Sequence& copy = sequences_[to];
  copy.tokens.assign(source.tokens.begin(), source.tokens.begin() + length);
  copy.cells.assign(source.cells.begin(), source.cells.begin() + length);
  used_.add(copy.cells);
}

void KvCache::record(SequenceId id, TokenId token) {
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

void KvCache::make_room(std::size_t cells) {
  while (used_.count() + cells > limits_.cache_tokens) {
    const std::optional<SequenceId> victim = least_recently_used();
    if (!victim) throw std::logic_error("a batch was planned that the cache cannot hold");
    evict(*victim, std::max(used_.count() + cells - limits_.cache_tokens,
                            limits_.cache_tokens / kEvictionsPerCache));
  }
}

// Unless it can be parked, a sequence is evicted from its end, since its prefix is more likely to
// be asked for again.
void KvCache::evict(SequenceId victim, std::size_t cells) {
  if (park(victim)) return release(victim);
  const std::size_t length = sequences_[victim].tokens.size();
  const std::size_t before = used_.count();
  cut(victim, length - std::min(cells, length));
  // Fewer are freed if the rest is shared, and then others keep it cached.
  if (cells >= length || before - used_.count() < cells) release(victim);
}

std::optional<SequenceId> KvCache::least_recently_used() const {
  std::optional<SequenceId> oldest;
  for (SequenceId id = 0; std::cmp_less(id, sequences_.size()); ++id) {
    if (sequences_[id].state != State::reusable) continue;
    if (!oldest || sequences_[id].last_used < sequences_[*oldest].last_used) oldest = id;
  }
  return oldest;
}

}  // namespace tokendraw::engine
