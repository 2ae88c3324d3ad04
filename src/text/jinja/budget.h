// Bounds on the time and memory of a rendering. A template comes with a model, so it is untrusted.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tokendraw::jinja {

inline constexpr std::size_t kMaxSourceBytes = std::size_t{256} << 10;
inline constexpr int kMaxNesting = 64;        // Of brackets, of blocks and of values.
inline constexpr int kMaxChain = 256;         // Operators and filters applied one to another.
inline constexpr int kMaxRenderDepth = 1024;  // All of those at once, through macro calls.

struct Limits {
  std::size_t steps = 20'000'000;
  std::size_t text_bytes = std::size_t{32} << 20;  // Of the output, and of any one string.
  std::size_t memory_bytes = std::size_t{256} << 20;
};

// While one exists, the work and the values of its thread count against its limits. It must
// outlive those values.
class Budget {
 public:
  explicit Budget(const Limits& limits = {});
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

 private:
  friend class MemoryCharge;
  friend void spend(std::size_t steps);
  friend void append(std::string& text, std::string_view more);

  Limits limits_;
  std::size_t steps_ = 0;
  std::size_t memory_bytes_ = 0;
  Budget* outer_;
};

// Throws Error once the steps are used up.
void spend(std::size_t steps);

// For one library call that scans or copies this many bytes.
inline void spend_bytes(std::size_t bytes) { spend(1 + bytes / 64); }

// Appends, within the limit on a string's size.
void append(std::string& text, std::string_view more);

// Bytes that count against the thread's Budget for as long as this lives.
class MemoryCharge {
 public:
  MemoryCharge();
  ~MemoryCharge();
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;

  void grow(std::size_t bytes);

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

void check_nesting(int depth, int limit);

// Adds one to `depth` for as long as it lives. Throws Error past the limit.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit);
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

}  // namespace tokendraw::jinja
