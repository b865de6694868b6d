#include "libshm/base/system.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <csignal>
#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/newer_kernels.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

void futex_wait(const std::atomic<uint32_t>& word, uint32_t expected, uint64_t timeout_ns) {
  const timespec timeout{static_cast<time_t>(timeout_ns / kSecond), static_cast<long>(timeout_ns % kSecond)};
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &timeout, nullptr, 0);
}

void futex_wake_all(const std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void futex_wake_one(const std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

bool try_lock(int fd) {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  if (fcntl(fd, F_OFD_SETLK, &lock) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) fail_errno("cannot lock a file");
  return false;
}

bool try_lock_after_kill(int fd) {
  for (int attempt = 0; attempt < 50; ++attempt, usleep(10'000)) {
    if (try_lock(fd)) return true;
  }
  return false;
}

bool is_locked(int fd) {
  // Asking as a reader finds only write locks, which nobody with mere read access can take.
  struct flock lock {};
  lock.l_type = F_RDLCK;
  return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void lock_byte(int fd, uint64_t offset) {
  struct flock lock {
    .l_type = F_RDLCK, .l_start = static_cast<off_t>(offset), .l_len = 1
  };
  if (fcntl(fd, F_OFD_SETLK, &lock) != 0) fail_errno("cannot lock a file");
}

bool is_byte_locked(int fd, uint64_t offset) {
  struct flock lock {
    .l_type = F_WRLCK, .l_start = static_cast<off_t>(offset), .l_len = 1
  };
  return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void commit_range(int fd, uint64_t offset, uint64_t bytes) {
  if (TEMP_FAILURE_RETRY(fallocate(fd, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes))) == 0)
    return;
  if (errno != ENOSPC && errno != ENOMEM)
    fail_errno("cannot reserve {} of shared memory", human_bytes(bytes));
  fail(SHMT_FULL, "cannot reserve {}: {}", human_bytes(bytes), kShmIsFull);
}

void write_at(int fd, std::string_view bytes, uint64_t offset) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = TEMP_FAILURE_RETRY(
        pwrite(fd, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done)));
    if (written < 0) fail_errno("cannot write {}", human_bytes(bytes.size()));
    done += static_cast<size_t>(written);
  }
}

size_t read_at(int fd, std::span<std::byte> buffer, uint64_t offset) {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(fd, buffer.data() + done, buffer.size() - done, static_cast<off_t>(offset + done)));
    if (got < 0) fail_errno("cannot read {}", human_bytes(buffer.size()));
    if (got == 0) break;
    done += static_cast<size_t>(got);
  }
  return done;
}

// MADV_COLLAPSE makes one even where tmpfs is told never to, but only from a range that has a page.
void make_huge_page(std::byte* address) {
  madvise(address, 1, kPopulateRead);
  madvise(address, 2 * kMiB, kCollapse);
}

uint64_t read_word(int fd, uint64_t offset) {
  uint64_t word = 0;
  read_at(fd, std::as_writable_bytes(std::span(&word, 1)), offset);
  std::atomic_thread_fence(std::memory_order_acquire);
  return word;
}

UniqueFd stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  UniqueFd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) fail_errno("cannot watch for signals");
  return fd;
}

void allow_many_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

struct stat file_status(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) fail_errno("cannot examine a file");
  return status;
}

uint64_t file_size(int fd) { return static_cast<uint64_t>(file_status(fd).st_size); }

uint64_t random_u64() {
  uint64_t value = 0;
  if (getentropy(&value, sizeof value) != 0) fail_errno("cannot get random bytes");
  return value;
}

}  // namespace shmt
