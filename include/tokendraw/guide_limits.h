// What a guide (a JSON schema, a regex or a grammar) may cost. A guide comes from a client, so one
// that passes a limit fails its own request and no other.
#pragma once

#include <chrono>
#include <cstddef>

namespace tokendraw {

struct GuideLimits {
  /// The longest guide.
  std::size_t max_guide_bytes = 256 << 10;

  /// CPU time to compile a guide. The option is `guide_compile_ms`.
  std::chrono::milliseconds compile_time{30'000};

  /// The address space of each worker process. The option is `guide_compile_bytes`.
  std::size_t compile_bytes = std::size_t{2} << 30;

  /// CPU time to follow a request's grammar for one step, over all its sequences and averaged over
  /// ten steps. The option is `guide_token_us`.
  std::chrono::microseconds token_time{100'000};

  /// Memory for the compiled guides that were used last. The option is `guide_cache_bytes`.
  std::size_t cache_bytes = 256 << 20;

  /// Slow guides that compile at once, each in a worker process. One more worker takes quick ones
  /// meanwhile. The option is `guide_workers`.
  std::size_t workers = 4;
};

}  // namespace tokendraw
