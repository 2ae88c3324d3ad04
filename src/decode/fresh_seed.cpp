#include "decode/fresh_seed.h"

#include <pthread.h>
#include <sys/random.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace tokendraw::decode {

std::uint64_t fresh_seed() {
  // Each unseeded row of a batch takes one, so a system call gets as many as it can: 256 bytes.
  thread_local std::array<std::uint64_t, 32> pool;
  thread_local std::size_t left = 0;
  // A forked process must not use the seeds that its parent will.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { left = 0; });
  if (left == 0) {
    if (getentropy(pool.data(), sizeof pool) != 0) {
      throw std::system_error(errno, std::generic_category(), "getting a fresh seed");
    }
    left = pool.size();
  }
  return pool[--left] >> 11;
}

}  // namespace tokendraw::decode
