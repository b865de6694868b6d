#include "workers/confinement.hpp"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <vector>

#include "libshm/base/error.hpp"
#include "workers/job.hpp"

namespace shmt {
namespace {

constexpr std::array kAlwaysAllowed{
    // Memory and threads.
    "brk", "futex", "gettid", "madvise", "mremap", "munmap", "rseq", "sched_getaffinity", "sched_yield",
    "set_robust_list", "sysinfo",
    // Descriptors that it has. The sanitizers probe addresses by writing them to a pipe.
    "close", "fstat", "lseek", "newfstatat", "pipe", "pipe2", "poll", "ppoll", "pread64", "pwrite64",
    "pwritev", "read", "write", "writev",
    // Calls that concern only this process.
    "clock_gettime", "clock_nanosleep", "exit", "exit_group", "getpid", "getrandom", "gettimeofday",
    "nanosleep", "restart_syscall", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "time"};

void check_rule(int result) {
  if (result != 0)
    fail(SHMT_UNAVAILABLE, "cannot confine the worker with seccomp: {}", std::strerror(-result));
}

scmp_arg_cmp argument_is(unsigned index, uint64_t value) { return {index, SCMP_CMP_EQ, value, 0}; }
scmp_arg_cmp argument_has(unsigned index, uint64_t mask, uint64_t bits) {
  return {index, SCMP_CMP_MASKED_EQ, mask, bits};
}

// Whatever the parent's own parent left open. closefrom needs glibc 2.34.
void close_inherited() {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int fd : open) {
    if (fd > kWorkerChannelFd) close(fd);
  }
}

}  // namespace

void confine() {
  close_inherited();

  // An error and not a kill: libraries look for optional files, and do without them.
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                                seccomp_release);
  check_rule(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1));
  const auto allow = [&](const char* name, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    check_rule(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name),
                                      static_cast<unsigned>(conditions.size()), conditions.begin()));
  };
  for (const char* name : kAlwaysAllowed) allow(name);
  for (const char* name : {"mmap", "mprotect"}) allow(name, {argument_has(2, PROT_EXEC, 0)});
  for (const char* name : {"recvmsg", "sendmsg"}) allow(name, {argument_is(0, kWorkerChannelFd)});
  for (const int command : {F_GETFD, F_GETFL, F_GET_SEALS}) allow("fcntl", {argument_is(1, command)});
  allow("prctl", {argument_is(0, PR_SET_NAME)});
  allow("tgkill", {argument_is(0, getpid())});  // for abort()
  allow("clone", {argument_has(0, CLONE_THREAD, CLONE_THREAD)});
  // A filter cannot read clone3's flags. When it is refused, the C library uses clone.
  check_rule(seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0, nullptr));
  check_rule(seccomp_load(filter.get()));
}

}  // namespace shmt
