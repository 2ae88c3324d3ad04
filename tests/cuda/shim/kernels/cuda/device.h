#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>

#include "cuda/shim/grid.h"
#include "kernels/cuda/launch.h"
#include "kernels/row_math.h"

// Takes the place of src/kernels/cuda/device.h, so that the kernels compile for the host.
#define TOKENDRAW_DEVICE inline
#define TOKENDRAW_UNROLL
#define TOKENDRAW_NO_UNROLL

namespace tokendraw::cuda {

using shim::any;
using shim::block_index;
using shim::sync_block;
using shim::thread_index;

template <typename T>
T& shared_memory() {
  return *static_cast<T*>(shim::shared_memory());
}

template <typename T>
T shuffle(T value, std::uint32_t lane, int line = __builtin_LINE()) {
  shim::shuffle(&value, sizeof value, lane, line);
  return value;
}

inline std::uint32_t atomic_add(std::uint32_t& target, std::uint32_t value) {
  return std::atomic_ref(target).fetch_add(value, std::memory_order_relaxed);
}

// No other thread runs between the two steps.
inline void atomic_min(std::uint32_t& target, std::uint32_t value) {
  const std::uint32_t old = std::atomic_ref(target).load(std::memory_order_relaxed);
  std::atomic_ref(target).store(value < old ? value : old, std::memory_order_relaxed);
}

inline std::uint32_t atomic_or(std::uint32_t& target, std::uint32_t bits) {
  return std::atomic_ref(target).fetch_or(bits, std::memory_order_relaxed);
}

inline std::uint64_t compare_and_swap(std::uint64_t& target, std::uint64_t expected,
                                      std::uint64_t value) {
  std::atomic_ref(target).compare_exchange_strong(expected, value, std::memory_order_relaxed);
  return expected;
}

inline std::uint64_t add_in_order(std::uint64_t& target, std::uint64_t value) {
  return std::atomic_ref(target).fetch_add(value, std::memory_order_acq_rel);
}

inline void require_aligned(const void* address) {
  if (reinterpret_cast<std::uintptr_t>(address) % 16 != 0) shim::fail("a misaligned vector");
}

inline void load_vector(const void* source, std::uint32_t* words) {
  require_aligned(source);
  shim::count_vector_load();
  std::memcpy(words, source, 16);
}

inline void store_vector(const float* values, float* destination) {
  require_aligned(destination);
  std::memcpy(destination, values, 16);
}

inline float from_float16(std::uint16_t bits) { return kernels::widen_float16(bits); }
inline std::uint64_t to_unsigned(float value) {
  if (value >= 0x1p64f) return UINT64_MAX;
  return value > 0 ? static_cast<std::uint64_t>(value) : 0;
}
inline int bit_width(std::uint32_t value) { return static_cast<int>(std::bit_width(value)); }
inline std::uint32_t count_bits(std::uint32_t value) { return std::popcount(value); }

struct Shared;

// The default template argument puts off sizeof until the type is complete.
template <typename Kernel, typename Args, typename Memory = Shared>
void launch(std::uint32_t blocks, const Args& args, void*) {
  shim::run_grid(
      blocks, sizeof(Memory),
      [](const void* data) { Kernel::run(*static_cast<const Args*>(data)); }, &args);
}

}  // namespace tokendraw::cuda
