// The engine's account of a model's KV cache. A cell holds one token's keys and values, and
// sequences with a common prefix share its cells. Each sequence of the model is in one state:
//
//            acquire(), fork()           keep_for_reuse()              evicted
//     free ───────────────────▶ held ───────────────────▶ reusable ────────────▶ free
//                          (by a request)             (a cached prefix)   │
//                                                                         ▼
//                                                          ParkedPrefixes, in host memory
//
// A model with a sliding window or recurrent state forgets, so the cells of a prefix are not enough
// to go on from it. There a sequence starts where the model can resume, or at a Checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checkpoint_plan.h"
#include "engine/checkpoints.h"
#include "engine/parked_prefixes.h"
#include "tokendraw/engine.h"

namespace tokendraw::engine {

class KvCache;

// One sequence of a cache, held by a request. Dropping it frees the cells that only it uses.
class KvSequence {
 public:
  KvSequence() = default;
  KvSequence(KvCache& cache, SequenceId id) : cache_(&cache), id_(id) {}
  KvSequence(KvSequence&& other) noexcept;
  KvSequence& operator=(KvSequence&& other) noexcept;
  ~KvSequence();

  explicit operator bool() const { return cache_ != nullptr; }
  SequenceId id() const { return id_; }
  std::span<const TokenId> tokens() const;
  std::size_t length() const { return tokens().size(); }

  // Keeps `length` tokens, or the most below that from which the model can go on.
  void shorten(std::size_t length);

  // Lets shorten() come back to `length`, which it has now or will have between two passes.
  void mark(std::size_t length);

  // How many of its next `tokens` one pass may take, so that the checkpoints in them can be made.
  std::size_t until_checkpoint(std::size_t tokens) const;

  KvSequence fork() const;   // Shares every cell. An empty one gives an empty one.
  void end_here();           // Marks the end of an answer, for ReuseRule.
  std::string save() const;  // The model's state; empty if there are no tokens.
  void keep_for_reuse();     // Lets go, but leaves the tokens cached while there is room.

 private:
  KvCache* cache_ = nullptr;
  SequenceId id_ = 0;
};

// What a request looks for in the cache.
struct Lookup {
  std::span<const TokenId> tokens;
  std::size_t most = 0;  // How many may come from the cache; the rest need their logits.
  std::size_t prompt_length = 0;
  std::string salt;      // Only equal salts share.
  std::size_t mark = 0;  // For KvSequence::mark().
};

// A forward pass may pay for every cell in use. So even with room to spare, only a few ended
// sequences stay in the model's cache, and the others are parked in host memory.
class KvCache {
 public:
  KvCache(Model& model, const Tokenizer& tokenizer, const EngineOptions& options);
  KvCache(const KvCache&) = delete;
  ~KvCache();

  // The longest prefix of some tokens that can be reused.
  struct Match {
    std::size_t length = 0;
    SequenceId source = 0;
    std::size_t shared = 0;  // How much of it `source` has. The rest is in `parked`.
    std::size_t held = 0;    // How much of it requests hold already, and so costs no room.
    ParkedPrefixes::Match parked;
    std::size_t matched = 0;  // What `length` would be if the model forgot nothing.
  };
  Match find(const Lookup& lookup) const;

  // A sequence that starts with the match, or with less if a saved state cannot be loaded. The
  // cache must not have changed since find(). Needs has_free_sequence().
  KvSequence acquire(const Lookup& lookup, const Match& match);
  bool has_free_sequence() const { return held_sequences_ < sequences_.size(); }

  // Fills an empty sequence with the first `lookup.most` tokens from their saved state, which needs
  // room() for all of them. Returns how many were cached already, and so are shared.
  std::size_t restore(KvSequence& kv, const Lookup& lookup, std::string_view state);

  // Runs the model, first evicting what it takes to fit the batch. If it throws or returns nothing,
  // held sequences are as they were.
  std::optional<LogitsView> forward(std::span<const BatchToken> batch,
                                    std::span<const ImageToken* const> images = {});

  void drop_reusable();

  // For idle time: parks one ended sequence, but never the latest. False if it did not.
  bool park_oldest();
  bool can_park() const { return max_parked_bytes_ > 0 && reusable_sequences() > 1; }

  const ModelLimits& limits() const { return limits_; }
  std::size_t held() const { return held_.count(); }
  std::size_t reusable() const { return used_.count() - held_.count(); }
  std::size_t parked_bytes() const { return parked_.bytes() + checkpoints_.bytes(); }
  std::size_t room() const { return limits_.cache_tokens - held(); }

 private:
  friend class KvSequence;
  using Cell = std::uint32_t;

  // Counts the distinct cells of a set of sequences. Shared prefixes make the cells a tree, and a
  // sequence is a path from a root. A cell's references are its children plus the sequences that
  // end at it. With the sequences abc and abde:
  //
  //   a(1) ── b(2) ─┬─ c(1)
  //                 └─ d(1) ── e(1)       count() is 5
  //
  // Adding or removing a path walks from its end and stops at the first cell that stays in use, so
  // forking a long sequence costs nothing here. Removing abde frees e and d, and stops at b(1).
  class CellCount {
   public:
    void add(std::span<const Cell> path);
    std::size_t remove(std::span<const Cell> path);  // How many cells at its end left the count.
    void extend(Cell cell);                          // A counted path grows by a new cell.
    bool contains(Cell cell) const { return references_[cell] > 0; }
    std::size_t count() const { return count_; }

   private:
    std::vector<std::uint32_t> references_;
    std::size_t count_ = 0;
  };

  enum class State { free, held, reusable };

  struct Sequence {
    State state = State::free;
    std::uint64_t last_used = 0;
    std::vector<TokenId> tokens;
    std::vector<Cell> cells;
    std::string salt;
    Ends ends;
    CheckpointPlan plan;
    std::size_t mark = 0;
    CheckpointPtr marked;  // Its own, and so at any length.
  };

  void consider(Match& best, SequenceId id, std::size_t length) const;
  std::size_t resumable(SequenceId id, std::size_t length) const;
  KvSequence fork(SequenceId id);
  SequenceId share(SequenceId source, std::size_t length);
  void hold(SequenceId id);
  void let_go(SequenceId id);
  void keep(SequenceId id);
  void release(SequenceId id);
  void rewind(SequenceId id, std::size_t length);
  void cut(SequenceId id, std::size_t length);
  void copy_start(SequenceId from, SequenceId to, std::size_t length);
  void record(SequenceId id, TokenId token);
  void make_room(std::size_t cells);
  void evict(SequenceId victim, std::size_t cells);
  bool park(SequenceId id);
  void unpark(SequenceId id, const Match& match);
  std::size_t host_limit();
  CheckpointPtr checkpoint(SequenceId id, std::size_t length);
  void leave_checkpoint(SequenceId id, std::size_t length);
  void take_due_checkpoints(SequenceId id);
  void take_passed_checkpoints(SequenceId id, std::size_t before);
  std::size_t contested(const Lookup& lookup) const;

  // Whether a checkpoint can be made after the pass that went beyond it, in a spare sequence.
  bool can_look_back() const { return !limits_.is_recurrent && !free_sequences_.empty(); }

  bool resume(SequenceId id, const CheckpointPtr& checkpoint);
  std::size_t reusable_sequences() const {
    return sequences_.size() - free_sequences_.size() - held_sequences_;
  }
  std::optional<SequenceId> least_recently_used() const;

  Model& model_;
  const ModelLimits limits_;
  const bool keeps_ended_;
  const std::size_t max_reusable_;
  const std::size_t max_parked_bytes_;
  const ReuseRule rule_;
  ParkedPrefixes parked_{rule_};
  Checkpoints checkpoints_{rule_};
  std::vector<Sequence> sequences_;
  std::vector<SequenceId> free_sequences_;
  std::vector<Cell> free_cells_;
  CellCount used_;  // By held and reusable sequences.
  CellCount held_;
  std::size_t held_sequences_ = 0;
  std::uint64_t clock_ = 0;
};

inline std::span<const TokenId> KvSequence::tokens() const {
  return cache_ ? std::span(cache_->sequences_[id_].tokens) : std::span<const TokenId>();
}

}  // namespace tokendraw::engine
