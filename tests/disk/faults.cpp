// Preloaded into a daemon and its workers. A call on a path under FAULTS_FOLDER hangs for as long as a file
// of that call's name is in FAULTS_GATES, and FFmpeg says that its version is FAULTS_FFMPEG.
#include <sys/types.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "tests/support/interposing.hpp"

namespace {

void hang_if_gated(const char* call, int fd) {
  const char* folder = std::getenv("FAULTS_FOLDER");
  const char* gates = std::getenv("FAULTS_GATES");
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  if (folder == nullptr || gates == nullptr || readlink(link.c_str(), path.data(), path.size() - 1) < 0)
    return;
  if (!std::string_view(path.data()).starts_with(folder)) return;
  while (access((std::string(gates) + "/" + call).c_str(), F_OK) == 0) usleep(5000);
}

}  // namespace

extern "C" {

ssize_t pread(int fd, void* buf, size_t nbytes, off_t offset) {
  hang_if_gated("read", fd);
  if (offset > 100'000) hang_if_gated("late-read", fd);
  return original<decltype(pread)>("pread")(fd, buf, nbytes, offset);
}

ssize_t pwrite(int fd, const void* buf, size_t n, off_t offset) {
  if (offset > 100'000) hang_if_gated("late-write", fd);
  return original<decltype(pwrite)>("pwrite")(fd, buf, n, offset);
}

const char* av_version_info() {
  const char* version = std::getenv("FAULTS_FFMPEG");
  return version != nullptr ? version : original<decltype(av_version_info)>("av_version_info")();
}
}
