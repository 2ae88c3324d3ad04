// Takes the place of the kernels in a build without nvcc.

#include <stdexcept>

#include "kernels/cuda/launch.h"

namespace tokendraw::cuda {

void require_device() {
  throw std::runtime_error(
      "cuda: tokendraw was built without its CUDA back end; build it with nvcc and "
      "-DTOKENDRAW_CUDA=ON");
}

void enqueue(const SampleArgs&, void*) { require_device(); }
void enqueue(const CandidateArgs&, void*) { require_device(); }
void enqueue(const DraftArgs&, void*) { require_device(); }

DeviceMemory::DeviceMemory(std::size_t bytes) : size_(bytes) { require_device(); }
void DeviceMemory::upload(const void*) { require_device(); }
void DeviceMemory::download(void*) const { require_device(); }
void DeviceMemory::Free::operator()(void*) const {}

}  // namespace tokendraw::cuda
