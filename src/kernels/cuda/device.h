// All that the kernels use of CUDA. The tests put a header of their own in its place, to run the
// kernels on the host.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cuda/check.h"
#include "kernels/cuda/launch.h"

#define TOKENDRAW_DEVICE __device__ __forceinline__
#define TOKENDRAW_UNROLL _Pragma("unroll")
#define TOKENDRAW_NO_UNROLL _Pragma("unroll 1")

namespace tokendraw::cuda {

// Read afresh each time. From threadIdx.x, nvcc keeps all that it derives for the whole kernel, and
// runs out of registers.
TOKENDRAW_DEVICE std::uint32_t thread_index() {
  std::uint32_t index = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < kThreads);
  return index;
}
TOKENDRAW_DEVICE std::uint32_t block_index() { return blockIdx.x; }
TOKENDRAW_DEVICE void sync_block() { __syncthreads(); }
// A barrier that also tells whether any thread gave true.
TOKENDRAW_DEVICE bool any(bool value) { return __syncthreads_or(value) != 0; }

// It starts unset, whatever initializers T has.
template <typename T>
TOKENDRAW_DEVICE T& shared_memory() {
  __shared__ std::uint64_t memory[(sizeof(T) + 7) / 8];
  return *reinterpret_cast<T*>(memory);
}

// Gets `value` from a lane of this warp. All 32 lanes must call it.
template <typename T>
TOKENDRAW_DEVICE T shuffle(T value, std::uint32_t lane) {
  static_assert(sizeof(T) % 4 == 0);
  std::uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof value);
  TOKENDRAW_UNROLL
  for (std::uint32_t& word : words) word = __shfl_sync(0xffffffff, word, static_cast<int>(lane));
  memcpy(&value, words, sizeof value);
  return value;
}

// These four order no other memory.
TOKENDRAW_DEVICE std::uint32_t atomic_add(std::uint32_t& target, std::uint32_t value) {
  return atomicAdd(&target, value);
}
TOKENDRAW_DEVICE void atomic_min(std::uint32_t& target, std::uint32_t value) {
  atomicMin(&target, value);
}
TOKENDRAW_DEVICE std::uint32_t atomic_or(std::uint32_t& target, std::uint32_t bits) {
  return atomicOr(&target, bits);
}
TOKENDRAW_DEVICE std::uint64_t compare_and_swap(std::uint64_t& target, std::uint64_t expected,
                                                std::uint64_t value) {
  return atomicCAS(reinterpret_cast<unsigned long long*>(&target), expected, value);
}

// Adds as a release and an acquire across the device. It is what cuda::atomic_ref would emit,
// without the seconds that its header takes to compile.
TOKENDRAW_DEVICE std::uint64_t add_in_order(std::uint64_t& target, std::uint64_t value) {
  std::uint64_t old = 0;
  asm volatile("atom.add.acq_rel.gpu.u64 %0, [%1], %2;"
               : "=l"(old)
               : "l"(&target), "l"(value)
               : "memory");
  return old;
}

// These two need an address that is a multiple of 16.
TOKENDRAW_DEVICE void load_vector(const void* source, std::uint32_t* words) {
  const uint4 vector = *static_cast<const uint4*>(source);
  words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
}
TOKENDRAW_DEVICE void store_vector(const float* values, float* destination) {
  *reinterpret_cast<float4*>(destination) = {values[0], values[1], values[2], values[3]};
}

TOKENDRAW_DEVICE float from_float16(std::uint16_t bits) {
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
// It saturates, where a cast is undefined: summaries that another call wrote over can be anything.
TOKENDRAW_DEVICE std::uint64_t to_unsigned(float value) { return __float2ull_rz(value); }
TOKENDRAW_DEVICE int bit_width(std::uint32_t value) { return 32 - __clz(static_cast<int>(value)); }
TOKENDRAW_DEVICE std::uint32_t count_bits(std::uint32_t value) { return __popc(value); }

template <typename Kernel, typename Args>
__global__ void __launch_bounds__(kThreads, Kernel::kBlocksPerSm)
    run_kernel(const __grid_constant__ Args args) {
  Kernel::run(args);
}

template <typename Kernel, typename Args>
void launch(std::uint32_t blocks, const Args& args, void* stream) {
  static_assert(sizeof(Args) <= 4096, "the limit on a kernel's parameters");
  void* arguments[] = {const_cast<Args*>(&args)};
  check(cudaLaunchKernel(run_kernel<Kernel, Args>, blocks, kThreads, arguments, 0,
                         static_cast<cudaStream_t>(stream)),
        "launching a kernel");
}

}  // namespace tokendraw::cuda
