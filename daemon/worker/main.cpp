// shmtensor-worker: decodes media for shmtensord and shm-precompute, one job at a time.
#include <poll.h>
#include <sys/stat.h>

#include <cstdio>
#include <fstream>

#include "daemon/jobs/worker_process.hpp"
#include "daemon/media/media.hpp"
#include "daemon/recipe/cache_key.hpp"
#include "daemon/torchfile/cache_file.hpp"
#include "daemon/worker/object_output.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {
namespace {

void wait_for(short event) {
  pollfd watch{kWorkerChannelFd, event, 0};
  poll(&watch, 1, -1);
}

class Worker {
 public:
  // Until the parent closes the channel.
  void serve() {
    FrameReader reader;
    while (true) {
      wait_for(POLLIN);
      const auto progress = reader.read(kWorkerChannelFd);
      if (progress == FrameReader::Progress::kClosed) return;
      if (progress == FrameReader::Progress::kPartial) continue;
      answer(attempt(decode<Job>(reader.body()), reader.fds));
      reader.clear();
    }
  }

 private:
  static void answer(const Error& outcome) {
    const std::string frame =
        encode_frame({.code = static_cast<uint16_t>(outcome.status())}, Reply{0, outcome.what()});
    for (std::string_view rest = frame; !rest.empty(); wait_for(POLLOUT)) {
      const ssize_t sent = send_some(kWorkerChannelFd, rest);
      if (sent < 0 || static_cast<size_t>(sent) == rest.size()) return;
      rest.remove_prefix(static_cast<size_t>(sent));
    }
  }

  Error attempt(const Job& job, const std::vector<UniqueFd>& fds) {
    try {
      if (fds.size() > 1) return {SHMT_OK, write_cache_file(job, fds[0].get(), fds[1].get())};
      run(job, fds);
      return {SHMT_OK, ""};
    } catch (const Error& error) {
      return error;
    } catch (const std::exception& error) {
      return {SHMT_BAD_MEDIA, "cannot decode the file: " + printable(error.what())};
    }
  }

  static std::string write_cache_file(const Job& job, int source, int destination) {
    const UnchangedCheck unchanged(source, job.identity);
    torchfile::CacheFile output(static_cast<int>(job.cores));
    std::string meta = compute(source, parse_recipe(job.kind, job.recipe), output);
    unchanged.verify();
    output.save(destination, job.kind, job.source_path, meta);
    return meta;
  }

  void run(const Job& job, const std::vector<UniqueFd>& fds) {
    const int source = fds.at(0).get();
    const UnchangedCheck unchanged(source, job.identity);
    const Recipe recipe = parse_recipe(job.kind, job.recipe);
    if (canonical_text(recipe) != job.canonical_recipe) {
      fail(SHMT_UNAVAILABLE, "the worker is of another release than the daemon (restart the daemon)");
    }
    if (!client_) client_.emplace(job.socket);
    ObjectOutput output(*client_, job);
    std::string meta = compute(source, recipe, output);
    unchanged.verify();
    output.publish(std::move(meta));
  }

  std::optional<Client> client_;
};

}  // namespace
}  // namespace shmt

int main(int argc, char**) {
  struct stat channel {};
  if (argc > 1 || fstat(shmt::kWorkerChannelFd, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
    std::fputs("shmtensor-worker " SHMT_VERSION " is started by shmtensord and shm-precompute, not by hand\n",
               stderr);
    return 2;
  }
  shmt::die_with_parent();
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // losing a worker costs one request
  shmt::Worker().serve();
}
