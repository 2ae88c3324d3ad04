// One read of the logits, for gpu_bench.py to call through ctypes.

#include <cstddef>

namespace {

// The least that a sampler can do. The store is there so that the loads are kept.
__global__ void read_once(const float4* logits, std::size_t count, float* sink) {
  float max = 0;
#pragma unroll 4
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += gridDim.x * blockDim.x) {
    const float4 four = logits[i];
    max = fmaxf(max, fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w)));
  }
  if (max > 1e30f) *sink = max;
}

}  // namespace

// Returns null, or an error's text.
extern "C" const char* bench_read(const float4* logits, std::size_t floats, float* sink,
                                  cudaStream_t stream) {
  const std::size_t count = floats / 4, blocks = (count + 1023) / 1024;
  read_once<<<blocks, 256, 0, stream>>>(logits, count, sink);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
