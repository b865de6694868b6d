#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/launcher.hpp"
#include "tools/precompute/manifest.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/report.hpp"
#include "tools/precompute/work.hpp"

namespace shmt::precompute {
namespace {

// The folder that the results go to, if they all go to one.
std::string results_folder(const Settings& settings) {
  if (!settings.writes_cache_files()) return "";
  return settings.reads_splits() ? settings.audio.cache_dir : settings.save_dir;
}

std::string dataset_of(const Settings& settings) {
  if (settings.reads_splits()) return absolute_path(settings.audio.qa_root) + settings.audio.splits.at(0);
  return absolute_path(settings.root) + settings.dataset_path;
}

// Empty for no report. Different runs may share a disk's folder, so each has a place of its own there.
std::string report_folder(const Settings& settings, const std::string& recipe) {
  std::string folder = settings.report_dir.empty() ? results_folder(settings) : settings.report_dir;
  if (folder.empty() && !settings.disk.path.empty()) {
    folder =
        text("{}/report-{}-{:.8}", settings.disk.path, settings.kind, sha1(recipe + dataset_of(settings)));
  }
  if (folder.empty() && !settings.publish) folder = settings.root;
  return folder.empty() ? "" : absolute_path(folder);
}

// "1, 3-7".
std::string ranges_text(const std::vector<int>& numbers) {
  std::string result;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    result += text("{}{}", first > 0 ? ", " : "", numbers[first]) +
              (last > first ? text("-{}", numbers[last]) : "");
  }
  return result;
}

// One shard's part, from the plan to the manifest.
class Run {
 public:
  explicit Run(const Settings& settings)
      : settings_(settings),
        shard_(settings.shard),
        prefix_(shard_.count > 1 ? text("shard {} of {}: ", shard_.index, shard_.count) : "") {}

  ExitCode execute() {
    const RunRecipe recipe = make_recipe(settings_);
    report_folder_ = report_folder(settings_, recipe.resolved);
    if (under_torchrun() && shard_.count > 1 && report_folder_.empty())
      throw UsageError("under torchrun, --publish needs a --report-dir that all ranks share");
    // Before planning, so that no other shard takes the report of an earlier run for this one's.
    if (shard_.count > 1) remove_report();
    plan_ = settings_.reads_splits() ? plan_splits(settings_, recipe) : plan_folder(settings_, recipe);
    for (const std::string& note : plan_.notes) say(note);
    if (plan_.sources.empty() && plan_.bad_records.empty()) {
      fail(SHMT_NOT_FOUND, "found no {} files to work on", plan_.kind);
    }
    if (!settings_.disk.path.empty()) disk_ = open_disk(settings_.disk);
    for (const std::string& folder :
         {results_folder(settings_), disk_ ? report_folder_ : settings_.report_dir}) {
      if (!folder.empty()) make_folder(absolute_path(folder));
    }
    if (!report_folder_.empty() && access(report_folder_.c_str(), W_OK) != 0) {
      fail_errno("cannot write into {}, where the report goes without another --report-dir",
                 quote(report_folder_));
    }
    work();
    summarise();
    return conclude();
  }

 private:
  void say(const std::string& line) const { std::puts((prefix_ + line).c_str()); }

  void remove_report() const {
    if (!report_folder_.empty()) unlink(report_path(report_folder_, shard_).c_str());
  }

  void work() {
    const bool has_report = !report_folder_.empty();
    std::vector<const std::string*> sources;
    for (size_t i = shard_.index; i < plan_.sources.size(); i += shard_.count)
      sources.push_back(&plan_.sources[i]);
    std::optional<Checklist> checklist;
    if (settings_.writes_cache_files()) {
      Tally checking(outcome_, prefix_ + "checking: ", sources.size(), has_report, kSecond);
      // Lists without the revision may vouch for images that has_outdated_pixels() would not.
      const char* revision = settings_.kind == "image" ? " pixels/2" : "";
      checklist.emplace(report_folder_, shard_, plan_.recipe.record + revision);
      sources = check_files(plan_, sources, settings_, report_folder_, *checklist, checking);
    }
    remove_report();
    Tally tally(outcome_, prefix_, sources.size(), has_report);
    if (shard_.index == 0) {
      for (const Problem& problem : plan_.bad_records) tally.bad_record(problem);
    }
    if (disk_) {
      fill_disk(plan_, sources, settings_, *disk_, tally);
    } else if (!checklist) {
      const uint64_t evicted = publish(plan_, sources, settings_, tally);
      outcome_.succeeded -= evicted;
      outcome_.did_not_fit += evicted;
    } else if (!sources.empty()) {
      write_files(plan_, sources, settings_.workers, *checklist, tally);
    }
  }

  void summarise() const {
    const std::string counts =
        settings_.publish ? text("{} published, {} did not fit", outcome_.succeeded, outcome_.did_not_fit)
                          : text("{} written, {} skipped", outcome_.succeeded, outcome_.skipped);
    say(text("{}, {} failed, {} warnings, {}in {:.1f} s", counts, outcome_.failures.size(),
             outcome_.warnings.size(),
             plan_.passed_over > 0 ? text("{} passed over, ", plan_.passed_over) : "",
             to_seconds(now_ns() - start_ns_)));
    if (outcome_.cut > 0)
      say(text("{} clips were cut (raise --max-audio-seconds, with --overwrite)", outcome_.cut));
    if (outcome_.capped > 0)
      say(text("{} videos were capped, and have fewer frames a second (raise --max-frames, with --overwrite)",
               outcome_.capped));
    if (!settings_.writes_cache_files()) say(text("recipe: {}", printable_json(plan_.recipe.resolved)));
    if (disk_ && disk_->has_dropped_any())
      say("the folder is at its capacity, so some results were dropped (raise --disk-capacity)");
    if (outcome_.did_not_fit > 0) say("to hold them all, raise the daemon's --capacity");
  }

  ExitCode conclude() {
    const ExitCode own = outcome_.failures.empty() && outcome_.did_not_fit == 0 ? kExitDone : kExitFailed;
    if (report_folder_.empty()) return own;
    const bool has_manifest = settings_.writes_cache_files() && settings_.reads_splits();
    if (has_manifest) write_shard_manifest(settings_.audio, plan_, shard_, outcome_);

    // Each shard writes before it looks, so of two that end together at least one sees the other.
    const std::string inputs =
        fingerprint(plan_) + (settings_.publish ? "-published" : "") + (disk_ ? "-disk" : "");
    const bool has_problems = !outcome_.failures.empty() || !outcome_.warnings.empty();
    if (has_problems || shard_.count > 1) write_report(report_folder_, shard_, inputs, outcome_);
    if (has_problems) say(text("report: {}", printable(report_path(report_folder_, shard_))));
    const Survey survey = survey_shards(report_folder_, shard_, inputs, outcome_);
    if (!survey.missing.empty()) {
      say(text("shards still missing: {}{}", ranges_text(survey.missing),
               has_manifest ? " (the last to finish writes manifest.json)" : ""));
    } else if (has_manifest) {
      const WrittenManifest written = write_manifest(settings_.audio, plan_, shard_, survey.failed);
      say(text("manifest: {}", printable(written.path)));
      if (written.kept > 0)
        say(text("since some failed, it keeps {} entries from an earlier run", written.kept));
    }

    if (!under_torchrun()) return own;
    if (!survey.missing.empty() || survey.failed.size() + survey.did_not_fit == 0) return kExitDone;
    say(text("{} failed in all shards together", survey.failed.size() + survey.did_not_fit));
    return kExitFailed;
  }

  const Settings& settings_;
  Shard shard_;
  std::string report_folder_;
  std::string prefix_;
  uint64_t start_ns_ = now_ns();
  Plan plan_;
  std::unique_ptr<disk::Folder> disk_;
  Outcome outcome_;
};

}  // namespace
}  // namespace shmt::precompute

int main(int argc, char** argv) {
  using namespace shmt::precompute;
  // write_files() takes these over while it has files to clear away.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { _exit(kExitInterrupted); });
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return Run(parse_command_line(argc, argv)).execute();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "shm-precompute: %s\n", shmt::abridged(error.what()).c_str());
    if (dynamic_cast<const UsageError*>(&error) != nullptr) return kExitUsage;
    const auto* ours = dynamic_cast<const shmt::Error*>(&error);
    return ours != nullptr && ours->status() == SHMT_INTERRUPTED ? kExitInterrupted : kExitFailed;
  }
}
