#include "llama/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace tokendraw::llama {
namespace {

// The files are as the kernel's cgroup-v2.rst and sched-bwc.rst describe them.
class CgroupTest : public testing::Test {
 protected:
  ~CgroupTest() override { std::filesystem::remove_all(root); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  }

  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(getpid());
};

TEST_F(CgroupTest, WithoutCgroupsThereIsNoLimit) {
  EXPECT_EQ(cpu_quota(root), SIZE_MAX);
  EXPECT_EQ(memory_limit(root).bytes, SIZE_MAX);
}

TEST_F(CgroupTest, AContainerHasItsLimitsAtTheRoot) {
  write("proc/self/cgroup", "0::/");
  write("sys/fs/cgroup/cpu.max", "max 100000");
  EXPECT_EQ(cpu_quota(root), SIZE_MAX);
  write("sys/fs/cgroup/cpu.max", "350000 100000");
  EXPECT_EQ(cpu_quota(root), 3);
  write("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(cpu_quota(root), 1);
}

TEST_F(CgroupTest, AServiceHasTheLeastOfItsOwnAndItsSlices) {
  write("proc/self/cgroup", "0::/system.slice/a:b.service");
  write("sys/fs/cgroup/system.slice/cpu.max", "800000 100000");
  write("sys/fs/cgroup/system.slice/memory.max", "4096");
  write("sys/fs/cgroup/system.slice/memory.stat", "file 7\nanon 100");
  write("sys/fs/cgroup/system.slice/a:b.service/cpu.max", "200000 100000");
  write("sys/fs/cgroup/system.slice/a:b.service/memory.max", "max");
  EXPECT_EQ(cpu_quota(root), 2);
  EXPECT_EQ(memory_limit(root).bytes, 4096);
  EXPECT_EQ(memory_limit(root).held, 100);
}

TEST_F(CgroupTest, Version1HasAFolderForEachController) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n0::/");
  for (const std::string folder : {"sys/fs/cgroup/cpu/", "sys/fs/cgroup/cpu/other/"}) {
    write(folder + "cpu.cfs_period_us", "100000");
  }
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cpu_quota(root), SIZE_MAX);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000");
  EXPECT_EQ(cpu_quota(root), 4);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192");
  write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 200");
  EXPECT_EQ(memory_limit(root).bytes, 8192);
  EXPECT_EQ(memory_limit(root).held, 200);
}

}  // namespace
}  // namespace tokendraw::llama
