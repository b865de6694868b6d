#include <fcntl.h>
#include <poll.h>

#include <array>
#include <list>
#include <nlohmann/json.hpp>

#include "files/atomic_file.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"
#include "tools/precompute/work.hpp"
#include "workers/worker_pool.hpp"

namespace shmt::precompute {
namespace {

constexpr int kRefreshIntervalMs = 250;

// Why a result with this metadata makes no usable cache file. Nothing if it does.
std::optional<std::string> objection(const Plan& plan, const std::string& meta) {
  if (!plan.required_channels) return std::nullopt;
  const int channels = parse_meta(meta).at("source_channels");
  if (channels == *plan.required_channels) return std::nullopt;
  return text("spatial_audio needs {} channels, and the file has {} (--no-spatial-cache leaves it out)",
              *plan.required_channels, channels);
}

// This process opens and names the files. Their content goes from the worker to the descriptor.
class FileWriter {
 public:
  FileWriter(const Plan& plan, Sources sources, const WorkerLimits& limits, const WarningJournal& journal,
             Tally& tally)
      : plan_(plan), waiting_(sources), journal_(journal), tally_(tally), workers_(limits) {}

  void run() {
    const UniqueFd signals = stop_signals();
    for (start_jobs(); workers_.busy() > 0 || !waiting_.empty(); start_jobs()) {
      std::array<pollfd, 2> watched{{{signals.get(), POLLIN, 0}, {workers_.fd(), POLLIN, 0}}};
      const bool can_start = workers_.free() > 0 && !waiting_.empty();
      poll(watched.data(), watched.size(), can_start ? 0 : kRefreshIntervalMs);
      if (watched[0].revents != 0) fail(SHMT_INTERRUPTED, "interrupted; the finished files are kept");
      if (watched[1].revents != 0) workers_.attend();
      tally_.refresh();
    }
  }

 private:
  using File = std::list<AtomicFile>::iterator;

  void start_jobs() {
    while (workers_.free() > 0 && !waiting_.empty()) {
      const std::string& source = *waiting_.front();
      waiting_ = waiting_.subspan(1);
      // Back to the loop after a failure, or a long run of missing files would keep Ctrl-C waiting.
      if (!start_job(source)) return;
    }
  }

  bool start_job(const std::string& source) {
    const UniqueFd media(open(source.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!media) {
      tally_.failed(source, "cannot open the file: " + std::generic_category().message(errno));
      return false;
    }
    const auto file = files_.emplace(files_.end(), plan_.destination(source));
    const FileJob job{plan_.kind, plan_.recipe, workers_.spare_cores(waiting_.size()), source};
    workers_.run(job, media.get(), file->fd(),
                 [this, &source, file](const JobOutcome& outcome) { finish(source, file, outcome); });
    return true;
  }

  void finish(const std::string& source, File file, const JobOutcome& outcome) {
    const auto* failure = std::get_if<Error>(&outcome);
    if (failure != nullptr && failure->status() == SHMT_FULL) {
      fail(SHMT_FULL, "{}: {} (make room, then resume)", quote(file->path()), failure->what());
    }
    start_jobs();  // first, so that the worker does not wait for the rename
    if (failure != nullptr) {
      tally_.failed(source, failure->what());
    } else {
      keep(source, *file, std::get<JobResult>(outcome).meta);
    }
    files_.erase(file);
  }

  void keep(const std::string& source, AtomicFile& file, const std::string& meta) {
    if (const auto problem = objection(plan_, meta)) return tally_.failed(source, *problem);
    journal_.record(source, meta);
    try {
      file.commit();
    } catch (const Error& error) {
      // Only this file fails if its name is too long, is a folder's, or is being written by another path.
      if (error.status() != SHMT_INVALID_ARGUMENT && error.status() != SHMT_ALREADY_EXISTS) throw;
      return tally_.failed(source, error.what());
    }
    tally_.succeeded(source, meta);
  }

  const Plan& plan_;
  Sources waiting_;
  const WarningJournal& journal_;
  Tally& tally_;
  std::list<AtomicFile> files_;  // being written
  WorkerPool workers_;
};

}  // namespace

void write_files(const Plan& plan, Sources sources, const WorkerLimits& limits, const WarningJournal& journal,
                 Tally& tally) {
  FileWriter(plan, sources, limits, journal, tally).run();
}

}  // namespace shmt::precompute
