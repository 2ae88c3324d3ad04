#include "llama/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>

namespace tokendraw::llama {
namespace {

// From a file of the kernel's with a name and a number on each line; 0 if it is not there.
std::size_t number_after(const std::filesystem::path& path, std::string_view name) {
  std::ifstream file(path);
  std::string word;
  while (file >> word && word != name) {
  }
  std::size_t number = 0;
  file >> number;
  return number;
}

struct MemoryLimit {
  std::size_t bytes = 0;
  std::size_t held = 0;  // By the cgroup's processes, apart from files that can be read again.
};

// The machine's memory, or the least limit of this process's cgroup and those above it.
MemoryLimit memory_limit() {
  MemoryLimit least{static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_v1 = line.find(":memory:") != line.npos;
    if (!is_v1 && !line.starts_with("0::")) continue;
    const std::filesystem::path root = is_v1 ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (std::filesystem::path group = line.substr(line.find('/') + 1);;
         group = group.parent_path()) {
      std::size_t bytes = 0;
      // A cgroup without a limit says "max", which fails to read.
      if (std::ifstream(root / group / (is_v1 ? "memory.limit_in_bytes" : "memory.max")) >> bytes &&
          bytes < least.bytes) {
        least = {bytes, number_after(root / group / "memory.stat", is_v1 ? "total_rss" : "anon")};
      }
      if (!group.has_relative_path()) break;
    }
  }
  return least;
}

}  // namespace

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
  // A cgroup without a limit says "max", which fails to read.
  std::size_t quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    return std::clamp<std::size_t>(quota / period, 1, cores.size());
  }
  return cores.size();
}

std::size_t usable_memory() { return memory_limit().bytes; }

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
