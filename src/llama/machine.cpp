#include "llama/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "llama/cgroup.h"

namespace tokendraw::llama {
std::size_t usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    int first_sibling = cpu;
    std::ifstream("/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                  "/topology/thread_siblings_list") >>
        first_sibling;
    cores.insert(first_sibling);
  }
  return std::min(cores.size(), cpu_quota());
}

std::size_t usable_memory() {
  const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(physical, memory_limit().bytes);
}

std::size_t available_memory() {
  const auto [bytes, held] = memory_limit();
  return std::min(number_after("/proc/meminfo", "MemAvailable:") * 1024,
                  bytes - std::min(bytes, held));
}

std::vector<ggml_backend_dev_t> gpus() {
  // libllama takes an integrated GPU only if there is no other.
  std::vector<ggml_backend_dev_t> devices;
  for (const auto type : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU}) {
    for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i) {
      ggml_backend_dev_t device = ggml_backend_dev_get(i);
      if (ggml_backend_dev_type(device) == type) devices.push_back(device);
    }
    if (!devices.empty()) break;
  }
  return devices;
}

std::size_t free_gpu_memory() {
  std::size_t sum = 0;
  for (ggml_backend_dev_t device : gpus()) {
    std::size_t free = 0, total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    sum += free;
  }
  return sum;
}

}  // namespace tokendraw::llama
