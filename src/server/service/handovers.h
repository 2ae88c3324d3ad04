#pragma once

#include <memory>
#include <string_view>

#include "server/service/byte_budget.h"
#include "server/service/limits.h"
#include "tokendraw/engine.h"

namespace tokendraw::server {

inline constexpr std::string_view kHandoversOff =
    "disaggregated serving is off; start the server with TOKENDRAW_HANDOVER_KEY set";

// The hand-overs that clients send and ask for. Every method is thread-safe.
class Handovers {
 public:
  Handovers(const Engine& engine, const TransportLimits& limits);

  bool are_on() const { return seal_ != nullptr; }

  // Of the longest prompt, with all the scores that a call may ask for. 0 if they are off.
  std::size_t max_bytes() const { return max_bytes_; }

  // The rest needs are_on().
  const HandoverSeal& seal() const { return *seal_; }

  // Counts a hand-over for as long as the result lives. Throws a ApiError if there is no room.
  std::shared_ptr<void> hold(std::size_t bytes) const;

  // Checks a client's hand-over, and counts it until the engine has loaded it.
  HandoverPtr open(std::string_view bytes) const;

  // The same for what a body has beyond max_body_bytes, until it has been parsed.
  std::shared_ptr<void> hold_upload(std::size_t bytes) const;

 private:
  const HandoverSeal* seal_;
  std::size_t max_bytes_ = 0;
  ByteBudget held_;
  ByteBudget uploads_;
};

}  // namespace tokendraw::server
