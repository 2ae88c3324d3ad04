// The cores, memory and GPUs that this process may use, by its CPU affinity and its container's
// limits.
#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <vector>

namespace tokendraw::llama {

// Physical cores: libllama's threads spin, so two on one core slow each other.
std::size_t usable_cores();

std::size_t usable_memory();

// Of that, what could be had now without swapping.
std::size_t available_memory();

// Those that libllama would use. Call start_runtime() first.
std::vector<ggml_backend_dev_t> gpus();
std::size_t free_gpu_memory();

}  // namespace tokendraw::llama
