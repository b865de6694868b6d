#include <fcntl.h>

#include <array>
#include <csignal>
#include <list>
#include <nlohmann/json.hpp>

#include "daemon/jobs/worker_pool.hpp"
#include "libshm/format/user_text.hpp"
#include "tools/precompute/atomic_file.hpp"
#include "tools/precompute/work.hpp"

namespace shmt::precompute {
namespace {

constexpr uint64_t kRefreshInterval = 250 * kMillisecond;

// Why the cache file of a result with this metadata would be of no use, if it would not.
std::optional<std::string> objection(const Plan& plan, const std::string& meta) {
  if (!plan.required_channels) return std::nullopt;
  const int channels = nlohmann::json::parse(meta).at("source_channels");
  if (channels == *plan.required_channels) return std::nullopt;
  return text("spatial_audio needs {} channels, and the file has {} (--no-spatial-cache leaves it out)",
              *plan.required_channels, channels);
}

// This process opens and names the files. Their content goes from the worker to the descriptor.
class FileWriter {
 public:
  FileWriter(const Plan& plan, Sources sources, const WorkerLimits& limits, const WarningJournal& journal,
             Tally& tally)
      : plan_(plan), waiting_(sources), journal_(journal), tally_(tally), workers_(loop_, limits) {}

  void run() {
    const auto interrupt = [] { fail(SHMT_INTERRUPTED, "interrupted; the finished files are kept"); };
    const SignalWatch on_interrupt(loop_, SIGINT, interrupt);
    const SignalWatch on_terminate(loop_, SIGTERM, interrupt);
    timer_.fire_by(now_ns());
    loop_.run();
  }

 private:
  using File = std::list<AtomicFile>::iterator;

  void start_jobs() {
    while (workers_.free() > 0 && !waiting_.empty()) {
      const std::string& source = *waiting_.front();
      waiting_ = waiting_.subspan(1);
      // Back to the loop after a failure, or a long run of missing files would keep Ctrl-C waiting.
      if (!start_job(source)) return timer_.fire_by(now_ns());
    }
    if (workers_.busy() == 0) loop_.stop();
  }

  bool start_job(const std::string& source) {
    const UniqueFd media(open(source.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!media) {
      tally_.failed(source, "cannot open the file: " + std::generic_category().message(errno));
      return false;
    }
    const auto file = files_.emplace(files_.end(), plan_.destination(source));
    Job job;
    job.kind = plan_.kind;
    job.recipe = plan_.recipe;
    job.cores = workers_.spare_cores(waiting_.size());
    job.source_path = source;
    workers_.run(job, std::array{media.get(), file->fd()},
                 [this, &source, file](shmt_status status, const std::string& answer) {
                   finish(source, file, status, answer);
                 });
    return true;
  }

  // `answer` is the metadata, or the error.
  void finish(const std::string& source, File file, shmt_status status, const std::string& answer) {
    if (status == SHMT_FULL) fail(status, "{}: {} (make room, then resume)", quote(file->path()), answer);
    start_jobs();  // first, so that the worker does not wait for the rename
    std::optional<std::string> problem = status == SHMT_OK ? objection(plan_, answer) : answer;
    if (!problem) {
      journal_.record(source, answer);
      problem = commit(*file);
    }
    files_.erase(file);
    if (problem) return tally_.failed(source, *problem);
    tally_.succeeded(source, answer);
  }

  // A name that is too long, that a folder has, or that is being written by another path to it, concerns this
  // file alone.
  static std::optional<std::string> commit(AtomicFile& file) {
    try {
      file.commit();
      return std::nullopt;
    } catch (const Error& error) {
      if (error.status() != SHMT_INVALID_ARGUMENT && error.status() != SHMT_ALREADY_EXISTS) throw;
      return error.what();
    }
  }

  const Plan& plan_;
  Sources waiting_;
  const WarningJournal& journal_;
  Tally& tally_;
  EventLoop loop_;
  std::list<AtomicFile> files_;  // being written
  WorkerPool workers_;
  Timer timer_{loop_, [this] {
                 timer_.fire_by(now_ns() + kRefreshInterval);
                 tally_.refresh();
                 start_jobs();
               }};
};

}  // namespace

void write_files(const Plan& plan, Sources sources, const WorkerLimits& limits, const WarningJournal& journal,
                 Tally& tally) {
  FileWriter(plan, sources, limits, journal, tally).run();
}

}  // namespace shmt::precompute
