// The Constraint that the engine's thread sees. It does none of a guide's work: accept() only asks
// the GuidePool for the next position's mask, which is made while the forward pass runs.
//
//   sequences and beams ─▶ position ── "{" ──▶ position ── "\"" ──▶ position
//                          (ready)   └─ "[" ─▶ position            (of a draft, not yet ready)
//
// Copies that take the same token share the position, so each mask is made once. A position lives
// while a copy stands on it, and the work of one that nobody wants any more is skipped.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "engine/guide_pool.h"
#include "tokendraw/sequence.h"

namespace tokendraw::engine {

class PrefetchedGuide final : public Constraint {
 public:
  // Makes the first mask, and then calls `done` on one of the pool's threads.
  static void start(std::shared_ptr<GuideQueue> queue, std::unique_ptr<Constraint> guide,
                    std::size_t vocab_size, std::function<void(std::unique_ptr<Constraint>)> done);

  // A sequence's guide in an engine, or null.
  static const PrefetchedGuide* of(const SequenceState& state) {
    return static_cast<const PrefetchedGuide*>(state.constraint());
  }

  std::unique_ptr<Constraint> fork() const override;
  void accept(TokenId token) override { *this = after(token, GuideWork::draw); }

  // These two need is_ready(), and throw what the guide threw on the way here.
  bool fill_mask(std::span<std::uint32_t> mask) override;
  bool is_complete() const override;

  // The position after a token. That of a draft need not be one that the guide allows.
  PrefetchedGuide after(TokenId token, GuideWork work) const;

  bool is_ready() const;
  bool await(GuideWork work) const;  // See GuideQueue::await().

  // Has the pool call `look` with the real constraint, or with null if that has failed.
  void look_ahead(std::function<void(const Constraint*)> look) const;

  GuideQueue& queue() const;

 private:
  struct Position;

  explicit PrefetchedGuide(std::shared_ptr<Position> position) : position_(std::move(position)) {}

  const Position& ready_position() const;

  std::shared_ptr<Position> position_;
};

// Whether state.next_row() may be called, after a short wait if need be.
bool await_mask(const SequenceState& state, GuideWork work);

// state.accept(token) for a drafter, or nothing if that needs a mask which is late.
std::optional<Ending> accept_draft(SequenceState& state, TokenId token);

}  // namespace tokendraw::engine
