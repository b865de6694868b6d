#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "libshm/base/cgroup.hpp"

namespace {

struct CgroupTree {
  ~CgroupTree() { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& content) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << content << '\n';
  }

  std::filesystem::path root =
      std::filesystem::temp_directory_path() / ("shmt-cgroup-" + std::to_string(getpid()));
};

}  // namespace

TEST_CASE_FIXTURE(CgroupTree, "the lowest limits from a process's own cgroup upwards hold") {
  SUBCASE("version 2") {
    write("proc/self/cgroup", "0::/system.slice/a.service");
    write("sys/fs/cgroup/system.slice/a.service/cpu.max", "250000 100000");
    write("sys/fs/cgroup/system.slice/a.service/memory.max", "max");
    write("sys/fs/cgroup/system.slice/cpu.max", "max 100000");
    write("sys/fs/cgroup/system.slice/memory.max", "4096");
    write("sys/fs/cgroup/cpu.max", "800000 100000");
    write("sys/fs/cgroup/other.slice/cpu.max", "100000 100000");
  }
  SUBCASE("version 1") {
    write("proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/job");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096");
    for (const auto& [folder, quota] : {std::pair{"", "-1"}, std::pair{"job/", "300000"}}) {
      write(std::string("sys/fs/cgroup/cpu,cpuacct/") + folder + "cpu.cfs_quota_us", quota);
      write(std::string("sys/fs/cgroup/cpu,cpuacct/") + folder + "cpu.cfs_period_us", "100000");
    }
  }
  CHECK(shmt::cgroup_limits(root).cores == 3);
  CHECK(shmt::cgroup_limits(root).memory_bytes == 4096);
  CHECK_FALSE(shmt::cgroup_limits(root / "absent").cores);
}

TEST_CASE_FIXTURE(
    CgroupTree, "free memory is the least of any level's and the machine's, and counts the cache of files") {
  write("proc/meminfo", "MemTotal:  900 kB\nMemFree:  1 kB\nMemAvailable:  500 kB");
  CHECK(shmt::free_memory(root) == 512'000);
  SUBCASE("version 2") {
    write("proc/self/cgroup", "0::/a/b");
    write("sys/fs/cgroup/a/b/memory.max", "8000");
    write("sys/fs/cgroup/a/b/memory.current", "1000");
    write("sys/fs/cgroup/a/memory.max", "10000");
    write("sys/fs/cgroup/a/memory.current", "9000");
    write("sys/fs/cgroup/a/memory.stat", "anon 5000\nfile 4000\ninactive_file 1000\nactive_file 2000");
  }
  SUBCASE("version 1") {
    write("proc/self/cgroup", "4:memory:/job");
    write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "10000");
    write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "9000");
    write("sys/fs/cgroup/memory/job/memory.stat",
          "active_file 7\ntotal_inactive_file 1000\ntotal_active_file 2000");
  }
  CHECK(shmt::free_memory(root) == 4000);
}
