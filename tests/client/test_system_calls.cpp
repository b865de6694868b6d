// The fast paths run under a seccomp filter that kills the process at any system call.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr std::array kAllowed{SYS_exit_group, SYS_mmap, SYS_munmap,
                              SYS_madvise};  // for the sanitizer's allocator
#else
constexpr std::array kAllowed{SYS_exit_group};
#endif

void exit_after_filtered(const std::function<bool()>& body) {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const auto call : kAllowed) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(call), 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  prctl(PR_SET_DUMPABLE, 0);
  const bool passed = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 && body();
  syscall(SYS_exit_group, passed ? 0 : 1);
}

}  // namespace

TEST_CASE_FIXTURE(Connected, "a get of a sealed object makes no system call") {
  put_pattern(client, "a", 1, kMiBWords);
  const auto status_of_filtered = [&](const std::function<bool(const Client&)>& body) {
    return wait_status(in_child([&] {
      const Client own = daemon.client();
      exit_after_filtered([&] { return body(own); });
      return false;
    }));
  };
  CHECK(status_of_filtered([](const Client& own) {
          bool right = true;
          for (int i = 0; i < 100; ++i) right &= is_pattern(own.get("a", i % 2)["x"].view<int64_t>(), 1);
          return right;
        }) == 0);
  CHECK(WTERMSIG(status_of_filtered([](const Client& own) { return own.take("a").size() == 1; })) == SIGSYS);
}

TEST_CASE_FIXTURE(Connected, "an append and a polling follower make no system call") {
  CHECK(wait_status(in_child([&] {
          Stream stream = client.create_stream("s", {}, SHMT_INT64, 100);
          Follower follower = client.follow("s", 0, true);
          exit_after_filtered([&] {
            bool right = true;
            for (int64_t row = 0; row < 100; ++row) {
              stream.append(&row, sizeof row);
              right &= follower.next().value().view<int64_t>()[0] == row;
            }
            return right;
          });
          return false;
        })) == 0);
}
