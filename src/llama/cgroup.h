// The limits that a container or a systemd unit sets on this process, under cgroup v1 or v2. Each
// is the least over the process's cgroup and those above it. `root` holds proc and sys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

namespace tokendraw::llama {

// Whole cores, and at least one; SIZE_MAX if there is no quota.
std::size_t cpu_quota(const std::filesystem::path& root = "/");

struct MemoryLimit {
  std::size_t bytes = SIZE_MAX;
  std::size_t held = 0;  // By the cgroup's processes, apart from files that can be read again.
};

MemoryLimit memory_limit(const std::filesystem::path& root = "/");

// From a file of the kernel's with a name and a number on each line; 0 if it is not there.
std::size_t number_after(const std::filesystem::path& path, std::string_view name);

}  // namespace tokendraw::llama
