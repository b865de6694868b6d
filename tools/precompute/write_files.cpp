#include <poll.h>

#include <array>
#include <list>
#include <nlohmann/json.hpp>

#include "files/atomic_file.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"
#include "tools/precompute/paths.hpp"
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
  FileWriter(const Plan& plan, Sources sources, const WorkerLimits& limits, Checklist& checklist,
             Tally& tally)
      : plan_(plan), waiting_(sources), checklist_(checklist), tally_(tally), workers_(limits) {}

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
  struct Writing {
    Writing(const std::string& path, std::string destination) : source(path), file(std::move(destination)) {}

    const std::string& source;
    AtomicFile file;
    std::string status;  // of the source, for the checklist
    uint64_t source_bytes = 0;
  };
  using Job = std::list<Writing>::iterator;

  void start_jobs() {
    while (workers_.free() > 0 && !waiting_.empty()) {
      const std::string& source = *waiting_.front();
      waiting_ = waiting_.subspan(1);
      // Back to the loop after a failure, or a long run of missing files would keep Ctrl-C waiting.
      if (!start_job(source)) return;
    }
  }

  bool start_job(const std::string& source) {
    const UniqueFd media = open_to_read(source);
    if (!media) {
      fail_file(source, "cannot open the file: " + std::generic_category().message(errno));
      return false;
    }
    const std::string destination = plan_.destination(source);
    make_folder(destination.substr(0, destination.rfind('/') + 1));
    const auto job = jobs_.emplace(jobs_.end(), source, destination);
    job->status = source_status(media.get());
    job->source_bytes = file_size(media.get());
    if (!job->status.empty() && !status_shows_writes(media.get())) job->status.clear();
    workers_.run(FileJob{plan_.kind, plan_.recipe.resolved, workers_.spare_cores(waiting_.size()), source,
                         plan_.recipe.record},
                 media.get(), job->file.fd(),
                 [this, job](const JobOutcome& outcome) { finish(job, outcome); });
    return true;
  }

  void finish(Job job, const JobOutcome& outcome) {
    const auto* failure = std::get_if<Error>(&outcome);
    if (failure != nullptr && failure->status() == SHMT_FULL) {
      fail(SHMT_FULL, "{}: {} (make room, then resume)", quote(job->file.path()), failure->what());
    }
    start_jobs();  // first, so that the worker does not wait for the rename
    if (failure != nullptr) {
      fail_file(job->source, failure->what());
    } else {
      keep(*job, std::get<JobResult>(outcome).meta);
    }
    jobs_.erase(job);
  }

  void keep(Writing& job, const std::string& meta) {
    if (const auto problem = objection(plan_, meta)) return fail_file(job.source, *problem);
    try {
      job.file.commit();
    } catch (const Error& error) {
      // Only this file fails if its name is too long, is a folder's, or is being written by another path.
      if (error.status() != SHMT_INVALID_ARGUMENT && error.status() != SHMT_ALREADY_EXISTS) throw;
      return fail_file(job.source, error.what());
    }
    checklist_.add(job.status, job.source_bytes, job.file.path(), meta);
    tally_.succeeded(job.source, meta);
  }

  void fail_file(const std::string& source, std::string reason) {
    if (result_exists(plan_.present_result(source))) reason += kEarlierResultStays;
    tally_.failed(source, reason);
  }

  const Plan& plan_;
  Sources waiting_;
  Checklist& checklist_;
  Tally& tally_;
  std::list<Writing> jobs_;
  WorkerPool workers_;
};

}  // namespace

void write_files(const Plan& plan, Sources sources, const WorkerLimits& limits, Checklist& checklist,
                 Tally& tally) {
  FileWriter(plan, sources, limits, checklist, tally).run();
}

}  // namespace shmt::precompute
