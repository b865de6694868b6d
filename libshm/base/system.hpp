// The system calls that several parts rely on.
#pragma once

#include <sys/stat.h>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

// Returns on a wake, a changed word, a signal or the timeout. Works on a read-only mapping.
void futex_wait(const std::atomic<uint32_t>& word, uint32_t expected, uint64_t timeout_ns);
void futex_wake_all(const std::atomic<uint32_t>& word);
void futex_wake_one(const std::atomic<uint32_t>& word);

// An OFD write lock on the whole file. It lasts until the last descriptor or mapping of that open file goes.
bool try_lock(int fd);
// For a lock that a daemon held which was killed just now: a child that it was starting has it until its
// exec.
bool try_lock_after_kill(int fd);
// Whether another open file holds that lock. Says yes if it cannot tell.
bool is_locked(int fd);
// A shared OFD lock on one byte, and whether another open file has one. That too says yes if it cannot tell.
void lock_byte(int fd, uint64_t offset);
bool is_byte_locked(int fd, uint64_t offset);

inline constexpr const char* kShmIsFull = "/dev/shm is full (see what else uses it, or enlarge it)";
// Backs a range with memory, so that touching it cannot raise SIGBUS. Extends the file. Throws Full.
void commit_range(int fd, uint64_t offset, uint64_t bytes);

void write_at(int fd, std::string_view bytes, uint64_t offset);
// Fills the buffer, unless the file ends first. Returns how much it read.
size_t read_at(int fd, std::span<std::byte> buffer, uint64_t offset);
// Makes the 2 MiB at this aligned address of a shared mapping one page, if the kernel will. That costs each
// process one fault instead of 512.
void make_huge_page(std::byte* address);
// 0 past the end of the file.
uint64_t read_word(int fd, uint64_t offset);

// For the body of a spin loop.
inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

struct stat file_status(int fd);
uint64_t file_size(int fd);
uint64_t random_u64();

// Blocks SIGINT and SIGTERM in this thread and its later ones, and becomes readable when one arrives.
UniqueFd stop_signals();
void allow_many_files();

}  // namespace shmt
