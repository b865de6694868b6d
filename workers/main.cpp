// shmtensor-worker: decodes media for shmtensord and shm-precompute, one job at a time.
#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <deque>
#include <fstream>

#include "features/compute.hpp"
#include "features/decoders.hpp"
#include "files/digest.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/buffer_output.hpp"
#include "workers/cache_file.hpp"
#include "workers/confinement.hpp"
#include "workers/worker_process.hpp"

namespace shmt {
namespace {

constexpr const char* kOtherRelease = "the worker is of another release than the daemon (restart the daemon)";

void wait_until_writable() {
  pollfd watch{kWorkerChannelFd, POLLOUT, 0};
  poll(&watch, 1, -1);
}

class Worker {
 public:
  // Until the parent closes the channel.
  void serve() {
    sha256("");  // OpenSSL reads its settings at the first use
    load_decoders();
    try {
      confine();
    } catch (const Error& error) {
      unconfined_ = error;
    }
    for (FrameReader job; job.await(kWorkerChannelFd); job.clear()) send_whole(attempt(job));
  }

 private:
  static void send_whole(const std::string& frame) {
    for (std::string_view rest = frame; !rest.empty(); wait_until_writable()) {
      const ssize_t sent = send_some(kWorkerChannelFd, rest);
      if (sent < 0 || static_cast<size_t>(sent) == rest.size()) return;
      rest.remove_prefix(static_cast<size_t>(sent));
    }
  }

  static std::string refusal(shmt_status status, const std::string& reason) {
    return encode_frame({.code = static_cast<uint16_t>(status)}, Reply{0, reason});
  }

  // Returns the frame to answer with.
  std::string attempt(const FrameReader& job) {
    if (unconfined_) return refusal(unconfined_->status(), unconfined_->what());
    try {
      switch (static_cast<JobCode>(job.header().code)) {
        case JobCode::kObject:
          return encode_frame({},
                              run(decode<ObjectJob>(job.body()), job.fds.at(0).get(), job.fds.at(1).get()));
        case JobCode::kFile:
          return encode_frame({}, run(decode<FileJob>(job.body()), job.fds.at(0).get(), job.fds.at(1).get()));
        case JobCode::kVersions:
          return encode_frame({}, JobResult{.decoders = decoders_});
      }
      return refusal(SHMT_UNAVAILABLE, kOtherRelease);
    } catch (const Error& error) {
      return refusal(error.status(), error.what());
    } catch (const std::exception& error) {
      return refusal(SHMT_BAD_MEDIA, "cannot decode the file: " + printable(error.what()));
    }
  }

  static JobResult run(const FileJob& job, int source, int destination) {
    return {.meta = write_cache_file(job, source, destination)};
  }

  JobResult run(const ObjectJob& job, int source, int buffer) {
    const Recipe recipe = parse_recipe(job.kind, job.recipe);
    if (recipe.canonical_text() != job.canonical_recipe) throw Error(SHMT_UNAVAILABLE, kOtherRelease);
    BufferOutput output(job, recipe, buffer, mapped_);
    MediaFile file{source};
    std::string meta;
    const std::clock_t start = std::clock();
    const auto read = [&](bool is_as_identified) {
      file.scan = is_as_identified ? kept_scan(job.identity) : nullptr;
      meta = compute(file, recipe, output);
      if (!is_as_identified) file.scan = nullptr;
    };
    const bool was_as_identified = read_unchanged(source, job.identity, read);
    if (recipe.kind->is_probe && file.scan) {
      scans_.push_front({job.identity.name, file.scan});
      scans_.resize(std::min(scans_.size(), kKeptScans));
    }
    const auto cpu_ns = static_cast<uint64_t>(std::clock() - start) * (kSecond / CLOCKS_PER_SEC);
    return {std::move(meta), output.tensors(), decoders_, cpu_ns, was_as_identified};
  }

  std::shared_ptr<const video::Timeline> kept_scan(const SourceIdentity& identity) const {
    const auto found = std::ranges::find(scans_, identity.name, &KeptScan::source);
    return found != scans_.end() ? found->scan : nullptr;
  }

  struct KeptScan {
    std::string source;
    std::shared_ptr<const video::Timeline> scan;
  };

  std::deque<KeptScan> scans_;  // the latest first
  std::string decoders_ = decoder_versions();
  std::optional<Error> unconfined_;
  MappedBuffers mapped_;
};

}  // namespace
}  // namespace shmt

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--decoders")
    return std::fputs(shmt::describe_decoders().c_str(), stdout) < 0 ? 1 : 0;
  struct stat channel {};
  if (argc > 1 || fstat(shmt::kWorkerChannelFd, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
    std::fputs("shmtensor-worker " SHMT_VERSION " is started by shmtensord and shm-precompute, not by hand\n",
               stderr);
    return 2;
  }
  shmt::die_with_parent();
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // losing a worker costs one request
  // What one image frees is kept for the next, because new pages cost as much as decoding into them.
  mallopt(M_MMAP_THRESHOLD, 32 * shmt::kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * shmt::kMiB);
  shmt::Worker().serve();
  _exit(0);  // what runs at exit may need the rights that it has given up
}
