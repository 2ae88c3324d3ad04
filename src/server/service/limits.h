// The server's bounds on sizes and times: fixed ones for a call, and settings for the transport.
#pragma once

#include <chrono>
#include <cstddef>

namespace tokendraw::server {

// What one call may ask for, through any protocol. docs/guide/server.md states them all.
inline constexpr std::size_t kMaxPrompts = 128;
inline constexpr std::size_t kMaxSequences = 1024;  // Prompts times `best_of` or `n`.
inline constexpr std::size_t kMaxStopStrings = 64;
inline constexpr std::size_t kMaxStopBytes = 1024;
inline constexpr std::size_t kMaxListEntries = std::size_t{1} << 20;  // Each prompt has a copy.
inline constexpr std::size_t kMaxReplyLogprobs = std::size_t{1} << 22;
inline constexpr std::size_t kMaxReplyLogits = std::size_t{1} << 24;
inline constexpr std::size_t kMaxEchoBytes = std::size_t{1} << 24;  // Of a chat, times `n`.

// What all clients together may hold.
struct TransportLimits {
  std::size_t max_body_bytes = std::size_t{16} << 20;
  std::size_t max_total_body_bytes = std::size_t{256} << 20;  // See memory_budget.h.
  std::size_t max_handover_bytes = std::size_t{1} << 30;      // Though one alone may be larger.
  std::size_t max_connections = 4096;
  // To send a request's head, to send its body, and to take any more of a reply.
  std::chrono::seconds client_timeout{60};
  std::chrono::seconds drain_timeout{30};
  std::chrono::seconds context_timeout{600};  // For a context server to prefill a prompt.
};

}  // namespace tokendraw::server
