// Whether the cache file that a source has is still its result. docs/precompute.md has the rules.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "features/recipe/recipe.hpp"
#include "files/digest.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/lines.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/stored_result.hpp"
#include "tools/precompute/threads.hpp"
#include "tools/precompute/work.hpp"

namespace shmt::precompute {
namespace {

// No Error, because it ends the run, and not only one file.
struct OtherRecipe : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The file names of the sources that earlier releases warned of. Their results do not say so.
std::set<std::string> names_once_warned_of(const std::string& folder) {
  std::set<std::string> names;
  for (const std::string& path : files_starting_with(folder, ".precompute-warnings.")) {
    std::ifstream in(path);
    for (std::string line; read_line(in, line);) {
      auto pair = try_parse_json(line);
      if (pair.is_array() && pair[0].is_string()) names.emplace(base_name(pair[0].get<std::string>()));
    }
  }
  return names;
}

std::string describe_tensors(const StoredResult& result) {
  std::string words;
  for (const auto& [name, dtype, shape] : result.tensors())
    words += fmt::format("{}{} {}{}", words.empty() ? "" : ", ", printable(name), dtype_name(dtype), shape);
  if (words.empty()) words = "no tensors";
  for (const auto& [name, length] : result.lengths()) words += text(", {} {}", printable(name), length);
  return words;
}

bool have_same_types(const std::vector<TensorSpec>& some, const std::vector<TensorSpec>& others) {
  return std::ranges::equal(some, others, [](const TensorSpec& one, const TensorSpec& other) {
    return one.name == other.name && one.dtype == other.dtype && one.shape.size() == other.shape.size();
  });
}

bool is_older(const struct stat& one, const struct stat& other) {
  return std::tie(one.st_mtim.tv_sec, one.st_mtim.tv_nsec) <
         std::tie(other.st_mtim.tv_sec, other.st_mtim.tv_nsec);
}

// The results that have no record and are older than their sources. One of another shape tells of a changed
// source. If most are, they tell of a copied dataset and a forgotten flag.
class StaleResults {
 public:
  // `objection` is empty if it has the shape that this run gives.
  void add(const std::string& objection) {
    const std::scoped_lock lock(mutex_);
    ++count_;
    if (!objection.empty() && of_other_shape_++ == 0) example_ = objection;
  }

  void refuse_if_most_differ() const {
    if (of_other_shape_ < 2 || 2 * of_other_shape_ <= count_) return;
    throw OtherRecipe(
        text("{}; {} results differ like this, and if their sources have changed, --overwrite "
             "--skip-existing keeps those that are up to date",
             example_, of_other_shape_));
  }

 private:
  std::mutex mutex_;
  uint64_t count_ = 0;
  uint64_t of_other_shape_ = 0;
  std::string example_;
};

// What all threads go by.
struct CheckRules {
  const Plan& plan;
  const Settings& settings;
  Checklist& checklist;
  StaleResults& stale;
  std::set<std::string> warned;
  const FeatureKind& kind = *parse_recipe(plan.kind, plan.recipe.resolved).kind;
  nlohmann::json record = parse_json(plan.recipe.record, {});
};

// One thread's. Its worker starts only if a file has no record.
class FileChecker {
 public:
  // Of a result that stays: its metadata.
  using Kept = std::optional<std::string>;

  explicit FileChecker(const CheckRules& rules) : rules_(rules), worker_(rules.settings.workers) {}

  Kept check(const std::string& source) {
    source_ = source;
    result_ = rules_.plan.present_result(source);
    if (stat(result_.c_str(), &result_status_) != 0 || !S_ISREG(result_status_.st_mode)) return std::nullopt;
    media_ = open_to_read(source);
    const bool may_keep = media_ && rules_.settings.skips_results();
    std::string status = may_keep ? source_status(media_.get()) : "";
    if (const std::string* meta = rules_.checklist.find(status, result_status_)) return *meta;
    if (!status.empty() && !status_shows_writes(media_.get())) status.clear();

    UniqueFd file = open_to_read(result_);
    if (!file) fail_errno("cannot read its result {}", quote(result_));
    const auto stored = StoredResult::read(std::move(file), rules_.kind.is_saved_as_safetensors);
    if (!stored) return std::nullopt;
    Kept kept = stored->record().is_null() ? judge_by_trial(*stored) : judge_by_record(*stored, may_keep);
    if (!kept || !may_keep) return std::nullopt;
    rules_.checklist.add(status, file_size(media_.get()), result_, *kept);
    return kept;
  }

 private:
  Kept judge_by_record(const StoredResult& stored, bool may_keep) const {
    const nlohmann::json &theirs = stored.record(), &ours = rules_.record;
    const auto is_of_this_content = [&] {
      return media_ && S_ISREG(file_status(media_.get()).st_mode) &&
             theirs["source"] == file_checksum(media_.get());
    };
    // Under a flat name, other content means another source, whose recipe is no concern of this run.
    const bool is_flat = result_ != rules_.plan.destination(source_);
    if (is_flat && !is_of_this_content()) return std::nullopt;
    if (theirs["recipe"] != ours["recipe"]) {
      // The same words can mean another recipe, as when a model's folder has changed.
      const char* field = theirs["request"] != ours["request"] ? "request" : "recipe";
      return refuse(text("was made with the recipe {}, and this run has {}", theirs[field].get<std::string>(),
                         ours[field].get<std::string>()));
    }
    const bool may_be_refused_now =
        theirs.contains("damaged") && !ours.contains("damaged") && !theirs["warnings"].empty();
    if (!may_keep || may_be_refused_now || stored.is_outdated() || !stored.matches_its_checksums() ||
        !(is_flat || is_of_this_content()))
      return std::nullopt;
    return theirs.dump();
  }

  // The file is compared with what the recipe gives now. A video is followed only until its shape is known.
  Kept judge_by_trial(const StoredResult& stored) {
    if (!media_ || !stored.matches_its_checksums()) return std::nullopt;
    const bool is_stale = is_older(result_status_, file_status(media_.get()));
    const bool was_warned_of = rules_.warned.contains(std::string(base_name(source_)));
    const bool shape_is_enough = rules_.kind.is_slow && !was_warned_of;
    const Trial now = try_recipe(rules_.plan.recipe.resolved,
                                 shape_is_enough ? stored.tensors() : std::vector<TensorSpec>());
    if (!now.result || stored.has_shape_of(*now.result)) {
      if (is_stale) {
        rules_.stale.add("");
        return std::nullopt;
      }
      if (!now.result) return "{}";
      if (stored.has_tensors_of(*now.result)) return now.meta;
      if (was_warned_of || follows_former_defaults(stored, *now.result)) return std::nullopt;
      return stored.may_be_torn(*now.result) ? Kept() : now.meta;
    }

    const std::string reason = text("was made with another recipe: it holds {}, and this run's, {}, gives {}",
                                    describe_tensors(stored), rules_.record["request"].get<std::string>(),
                                    describe_tensors(*now.result));
    if (!have_same_types(stored.tensors(), now.result->tensors())) return refuse(reason);
    if (was_warned_of || follows_former_defaults(stored, *now.result)) return std::nullopt;
    if (!is_stale) return refuse(reason);
    rules_.stale.add(refusal(reason));
    return std::nullopt;
  }

  // Whether a change of the defaults matters for this source, and explains the file.
  bool follows_former_defaults(const StoredResult& stored, const StoredResult& now) {
    if (rules_.plan.recipe.former.empty()) return false;
    const auto former = try_recipe(rules_.plan.recipe.former, {}).result;
    return former && !former->has_tensors_of(now) &&
           (stored.has_shape_of(*former) || stored.has_shape_of(now));
  }

  struct Trial {
    std::optional<StoredResult> result;  // none if it stopped early
    std::string meta;
  };

  Trial try_recipe(const std::string& recipe, const std::vector<TensorSpec>& stop_at) {
    UniqueFd memory(memfd_create("shm-precompute", MFD_CLOEXEC));
    if (!memory) fail_errno("cannot make a file in memory");
    worker_.start(FileJob{.kind = rules_.plan.kind, .recipe = recipe, .stop_at = stop_at}, media_.get(),
                  memory.get());
    std::string meta = worker_.await().meta;
    return {StoredResult::read(std::move(memory), rules_.kind.is_saved_as_safetensors), std::move(meta)};
  }

  std::string refusal(const std::string& reason) const {
    return text(
        "{} {} (give the flags that made it, another folder for the results, or --overwrite to replace them)",
        quote(result_), reason);
  }

  Kept refuse(const std::string& reason) const {
    if (rules_.settings.overwrite) return std::nullopt;
    throw OtherRecipe(refusal(reason));
  }

  const CheckRules& rules_;
  OwnWorker worker_;
  std::string source_;
  std::string result_;
  struct stat result_status_ {};
  UniqueFd media_;
};

}  // namespace

std::vector<const std::string*> check_files(const Plan& plan, Sources sources, const Settings& settings,
                                            const std::string& report_folder, Checklist& checklist,
                                            Tally& tally) {
  if (settings.overwrite && !settings.skips_results()) return {sources.begin(), sources.end()};
  StaleResults stale;
  const CheckRules rules{plan, settings, checklist, stale, names_once_warned_of(report_folder)};
  std::vector<const std::string*> needed;
  std::mutex needed_mutex;
  share_among_threads(sources, settings.workers.count, [&] {
    return [&, checker = std::make_unique<FileChecker>(rules)](const std::string& source) {
      try {
        if (const auto meta = checker->check(source)) return tally.skipped(source, *meta);
      } catch (const Error& error) {
        return tally.failed(source, error.what() + std::string(kEarlierResultStays));
      }
      tally.postponed();
      const std::scoped_lock lock(needed_mutex);
      needed.push_back(&source);
    };
  });
  if (!settings.overwrite) stale.refuse_if_most_differ();
  checklist.save();
  std::ranges::sort(needed);  // as in the plan, which holds them all in one array
  return needed;
}

}  // namespace shmt::precompute
