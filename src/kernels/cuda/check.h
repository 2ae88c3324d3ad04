// Turns an error of the CUDA runtime into an exception.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace tokendraw::cuda {

inline void check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return;
  // Clears the error, so that the caller's next check of its own work does not find ours.
  static_cast<void>(cudaGetLastError());
  throw std::runtime_error(std::string("cuda: ") + action + ": " + cudaGetErrorString(error));
}

}  // namespace tokendraw::cuda
