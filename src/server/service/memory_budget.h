// The memory that all clients hold together, whichever transport they use.
//
//   budget     counts                       until                 when it is full
//   requests   large and pipelined bodies   their replies end     503
//   logits     all that a call may return   its reply ends        503
//   replies    large replies                they are sent         stalled readers are dropped
//   handovers  those asked for or received  they are passed on    503
//   uploads    a body past max_body_bytes   it is parsed          503
//
// The first three have max_total_body_bytes each, and the last two max_handover_bytes each. The
// client of a context server has as much again, for which requests wait rather than fail.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "server/service/limits.h"

namespace tokendraw::server {

// Bodies and replies up to this size count against no budget, so large ones cannot keep them out.
inline constexpr std::size_t kSmallBodyBytes = 64 << 10;

// Bytes that count against a budget for as long as this object lives. It may outlive the budget.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&&) noexcept = default;
  Reservation& operator=(Reservation&& other) noexcept {
    release();
    total_ = std::move(other.total_);
    bytes_ = other.bytes_;
    return *this;
  }
  ~Reservation() { release(); }

  std::size_t bytes() const { return total_ ? bytes_ : 0; }

 private:
  friend class ByteBudget;
  using Total = std::shared_ptr<std::atomic<std::size_t>>;

  Reservation(Total total, std::size_t bytes) : total_(std::move(total)), bytes_(bytes) {}

  void release() const {
    if (total_) *total_ -= bytes_;
  }

  Total total_;
  std::size_t bytes_ = 0;
};

// Bounds the sum of some reservations. One alone always has room, however large. Thread-safe.
class ByteBudget {
 public:
  // `what` completes the error "the server is holding too many ...".
  explicit ByteBudget(std::size_t limit, const char* what = "") : limit_(limit), what_(what) {}

  std::optional<Reservation> try_reserve(std::size_t bytes) const;
  Reservation reserve(std::size_t bytes) const;  // Throws an ApiError if there is no room.
  Reservation count(std::size_t bytes) const;    // For memory that is in use, room or not.

  bool has_room(std::size_t bytes) const { return *total_ + bytes <= limit_; }
  bool is_exceeded() const { return !has_room(0); }

 private:
  std::size_t limit_;
  const char* what_;
  Reservation::Total total_ = std::make_shared<std::atomic<std::size_t>>(0);
};

// A request's body, from its arrival.
struct BodyReservation {
  Reservation request;
  Reservation upload;
};

struct MemoryBudget {
  // Throws an ApiError if there is no room.
  BodyReservation reserve_body(std::size_t bytes) const;

  const TransportLimits& limits;
  ByteBudget requests{limits.max_total_body_bytes, "large requests"};
  ByteBudget logits{limits.max_total_body_bytes, "logits; see --max-total-body-bytes"};
  ByteBudget replies{limits.max_total_body_bytes};
  ByteBudget handovers{limits.max_handover_bytes, "hand-overs; see --max-handover-bytes"};
  ByteBudget uploads{limits.max_handover_bytes, "hand-overs; see --max-handover-bytes"};
};

// 0 for a body or a reply that is too small to count.
inline std::size_t if_large(std::size_t bytes) { return bytes > kSmallBodyBytes ? bytes : 0; }

}  // namespace tokendraw::server
