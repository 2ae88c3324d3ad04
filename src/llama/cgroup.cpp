#include "llama/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace tokendraw::llama {
namespace {

struct Cgroup {
  std::filesystem::path folder;
  bool is_v1 = false;
};

// The process's own and their ancestors. A container may mount only its own cgroup, as the root,
// and then the folders below it do not exist.
std::vector<Cgroup> cgroups_of(const std::filesystem::path& root, const std::string& controller) {
  std::vector<Cgroup> cgroups;
  std::ifstream file(root / "proc/self/cgroup");
  // A line is ID:CONTROLLER,...:/PATH, with no controllers for v2.
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    const bool is_v1 = !controllers.empty();
    if (is_v1 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    cgroups.push_back({root / "sys/fs/cgroup" / (is_v1 ? controller : ""), is_v1});
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path()) {
      cgroups.push_back({cgroups.back().folder / part, is_v1});
    }
  }
  return cgroups;
}

}  // namespace

std::size_t cpu_quota(const std::filesystem::path& root) {
  std::size_t least = SIZE_MAX;
  for (const auto& [folder, is_v1] : cgroups_of(root, "cpu")) {
    // With no quota v1 says -1, and v2 says "max", which reads as 0.
    std::int64_t quota = 0, period = 0;
    if (is_v1) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    } else {
      std::ifstream(folder / "cpu.max") >> quota >> period;
    }
    if (quota > 0 && period > 0) least = std::clamp<std::size_t>(quota / period, 1, least);
  }
  return least;
}

MemoryLimit memory_limit(const std::filesystem::path& root) {
  MemoryLimit least;
  for (const auto& [folder, is_v1] : cgroups_of(root, "memory")) {
    std::size_t bytes = 0;
    // A cgroup without a limit says "max", which fails to read.
    if (std::ifstream(folder / (is_v1 ? "memory.limit_in_bytes" : "memory.max")) >> bytes &&
        bytes < least.bytes) {
      least = {bytes, number_after(folder / "memory.stat", is_v1 ? "total_rss" : "anon")};
    }
  }
  return least;
}

std::size_t number_after(const std::filesystem::path& path, std::string_view name) {
  std::ifstream file(path);
  std::string word;
  while (file >> word && word != name) {
  }
  std::size_t number = 0;
  file >> number;
  return number;
}

}  // namespace tokendraw::llama
