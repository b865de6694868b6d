// Stands in for a worker that a file has taken over. Its "media" is a word that says what to do, and a path
// of the test's own.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <iterator>
#include <sstream>
#include <thread>

#include "libshm/base/system.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/confinement.hpp"
#include "workers/job.hpp"

namespace shmt {
namespace {

// The JSON list of the attempts that were not refused. Signal 0 is only a question, and harms nobody.
std::string allowed_attempts(const std::string& path, pid_t parent, int source, int buffer) {
  std::string allowed;
  const auto attempt = [&](const char* name, long result) {
    if (result != -1 || errno != EPERM) allowed += text("{}\"{}\"", allowed.empty() ? "" : ", ", name);
  };
  const std::string absent = path + ".absent";
  std::array<char*, 1> nothing{};
  iovec none{};
  attempt("open", open(path.c_str(), O_RDONLY));
  attempt("unlink", unlink(absent.c_str()));
  attempt("socket", socket(AF_UNIX, SOCK_STREAM, 0));
  attempt("connect", connect(kWorkerChannelFd, nullptr, 0));
  attempt("execute", execve(absent.c_str(), nothing.data(), nothing.data()));
  attempt("map code",
          reinterpret_cast<long>(mmap(nullptr, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  attempt("kill", kill(parent, 0));
  attempt("tgkill", syscall(SYS_tgkill, parent, parent, 0));
  attempt("pidfd", syscall(SYS_pidfd_open, parent, 0));
  attempt("signal by descriptor", fcntl(buffer, F_SETOWN, parent));
  attempt("write to a process", process_vm_writev(parent, &none, 0, &none, 0, 0));
  attempt("outlive", prctl(PR_SET_PDEATHSIG, SIGKILL));
  attempt("truncate", ftruncate(buffer, 0));
  const long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) _exit(0);
  attempt("fork", child);
  if (pwritev(source, &none, 1, 0) == 0 && (fcntl(source, F_GET_SEALS) & F_SEAL_WRITE) == 0)
    attempt("write source", 0);
  std::thread([&] { attempt("thread", 0); }).join();
  return "[" + allowed + "]";
}

JobResult misbehave(const FrameReader& job, pid_t parent) {
  std::string order(4096, '\0');
  order.resize(read_at(job.fds.at(0).get(), std::as_writable_bytes(std::span(order)), 0));
  const std::string word = order.substr(0, order.find(' '));
  JobResult result{"{}", {{"x", SHMT_UINT8, {4}}}};
  if (word == "escape") {
    const std::string path = order.substr(word.size() + 1);
    result.meta =
        text(R"({{"allowed": {}}})", allowed_attempts(path, parent, job.fds[0].get(), job.fds.at(1).get()));
  } else if (word == "oversize") {
    result.tensors[0].shape = {int64_t{1} << 36};
  } else if (word == "negative") {
    result.tensors[0].shape = {-4};
  } else if (word == "twins") {
    result.tensors.push_back(result.tensors[0]);
  } else if (word == "meta") {
    result.meta = "{\"a\": \"\xff\"}";
  } else if (word == "pixels") {
    std::istringstream numbers(order.substr(word.size()));
    result.tensors[0].shape.assign(std::istream_iterator<int64_t>(numbers), {});
  } else if (word == "scribble") {
    const uint64_t bytes = file_size(job.fds.at(1).get());
    std::memset(mmap(nullptr, bytes, PROT_WRITE, MAP_SHARED, job.fds[1].get(), 0), 7, bytes);
  }
  return result;
}

}  // namespace
}  // namespace shmt

int main() {
  using namespace shmt;
  const pid_t parent = getppid();
  if (std::getenv("ROGUE_UNCONFINED") == nullptr) confine();
  for (FrameReader job; job.await(kWorkerChannelFd); job.clear())
    send_some(kWorkerChannelFd, encode_frame({}, misbehave(job, parent)));
  _exit(0);
}
