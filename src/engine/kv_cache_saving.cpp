// The part of KvCache that saves tokens to host memory and brings them back: parked cells, and the
// checkpoints of a model that forgets.

#include <algorithm>
#include <utility>

#include "engine/kv_cache.h"

namespace tokendraw::engine {
namespace {

// A window outlasts the pass that it left, but libllama may split one that goes much further.
constexpr std::size_t kLongestLookBack = 64;

}  // namespace

std::size_t KvSequence::until_checkpoint(std::size_t tokens) const {
  if (!cache_->limits_.has_checkpoints) return tokens;
  const KvCache::Sequence& sequence = cache_->sequences_[id_];
  const std::size_t end = length() + tokens;
  const std::size_t mark = sequence.mark > length() ? sequence.mark : end;
  std::size_t planned = std::min(end, sequence.plan.next(length() + 1));
  if (end - planned <= kLongestLookBack && cache_->can_look_back()) planned = end;
  return std::min(mark, planned) - length();
}

// A failure here, or in unpark(), only means that some tokens are recomputed.
bool KvCache::park(SequenceId id) {
  if (max_parked_bytes_ == 0 || free_sequences_.empty()) return false;
  const std::size_t limit = host_limit();
  const Sequence& sequence = sequences_[id];
  const auto save = [&](std::size_t begin, std::size_t end) {
    return model_.park(id, begin, end, free_sequences_.back());
  };
  try {
    parked_.store(sequence.tokens, sequence.ends, sequence.salt, save, limit);
  } catch (const std::exception&) {
    return false;
  }
  if (limits_.has_checkpoints && limit > 0) {
    const std::size_t length = resumable(id, rule_.reusable(sequence.tokens, sequence.ends));
    if (length == sequence.tokens.size()) leave_checkpoint(id, length);
  }
  return limit > 0;
}

void KvCache::unpark(SequenceId id, const Match& match) {
  Sequence& sequence = sequences_[id];
  for (const auto& block : match.parked.blocks) {
    const std::size_t length = std::min(block->end(), match.length);
    if (length <= sequence.tokens.size()) continue;
    if (block->tokens.size() > room()) return;
    make_room(block->tokens.size());
    if (free_sequences_.empty()) return;
    try {
      model_.unpark(id, block->state, length, free_sequences_.back());
    } catch (const std::exception&) {
      return;
    }
    while (sequence.tokens.size() < length) {
      record(id, block->tokens[sequence.tokens.size() - block->begin]);
    }
  }
}

// The most bytes for parked cells, and as much again for checkpoints.
std::size_t KvCache::host_limit() {
  const std::size_t limit = std::min(max_parked_bytes_, model_.parking_limit(parked_bytes()));
  return limits_.has_checkpoints ? limit / 2 : limit;
}

// Of a sequence's first `length` tokens. A failure gives null, and only means that some tokens are
// recomputed.
CheckpointPtr KvCache::checkpoint(SequenceId id, std::size_t length) {
  const Sequence& sequence = sequences_[id];
  const auto tokens = std::span(sequence.tokens).first(length);
  if (is_image_token(tokens.back())) return nullptr;  // See ReuseRule.
  CheckpointPtr known = checkpoints_.find(tokens, sequence.salt);
  if (known && known->length() == length) return known;
  const bool looks_back = length < sequence.tokens.size();
  if (looks_back && (!can_look_back() || model_.resumable(id, length) < length)) return nullptr;
  const SequenceId source = looks_back ? free_sequences_.back() : id;
  CheckpointPtr made;
  try {
    if (looks_back) model_.share(id, source, length);
    made = std::make_shared<Checkpoint>(sequence.salt, std::vector(tokens.begin(), tokens.end()),
                                        model_.checkpoint(source));
  } catch (const std::exception&) {
    made = nullptr;
  }
  if (looks_back) model_.truncate(source, 0);
  return made;
}

void KvCache::leave_checkpoint(SequenceId id, std::size_t length) {
  if (CheckpointPtr made = checkpoint(id, length)) {
    checkpoints_.store(std::move(made), sequences_[id].ends, host_limit());
  }
}

// Before a pass.
void KvCache::take_due_checkpoints(SequenceId id) {
  Sequence& sequence = sequences_[id];
  const std::size_t length = sequence.tokens.size();
  if (length == 0) return;
  if (sequence.plan.next(length) == length) leave_checkpoint(id, length);
  if (sequence.mark != length) return;
  sequence.marked = checkpoint(id, length);
  sequence.mark = 0;
}

// After a pass that began with `before` tokens.
void KvCache::take_passed_checkpoints(SequenceId id, std::size_t before) {
  const Sequence& sequence = sequences_[id];
  for (std::size_t length = sequence.plan.next(before + 1); length < sequence.tokens.size();
       length = sequence.plan.next(length + 1)) {
    leave_checkpoint(id, length);
  }
}

// The longest that ReuseRule::contested() gives for any end from which a request could go on.
std::size_t KvCache::contested(const Lookup& lookup) const {
  const auto tokens = lookup.tokens.first(lookup.most);
  std::size_t length = checkpoints_.contested(tokens, lookup.salt);
  for (SequenceId id = 0; std::cmp_less(id, sequences_.size()); ++id) {
    const Sequence& sequence = sequences_[id];
    if (sequence.salt != lookup.salt) continue;
    for (const std::size_t end : sequence.ends) {
      if (end == 0 || end > sequence.tokens.size() || model_.resumable(id, end) < end) continue;
      length = std::max(length, rule_.contested(std::span(sequence.tokens).first(end), tokens));
    }
  }
  return length;
}

// Cuts a sequence back to a checkpoint. One that does not load is not tried again.
bool KvCache::resume(SequenceId id, const CheckpointPtr& checkpoint) {
  cut(id, checkpoint->length());
  try {
    model_.resume(id, checkpoint->state);
  } catch (const std::exception&) {
    checkpoints_.erase(checkpoint);
    return false;
  }
  return true;
}

}  // namespace tokendraw::engine
