#include <algorithm>
#include <filesystem>

#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/plan.hpp"
#include "tools/precompute/records.hpp"

namespace shmt::precompute {
namespace {

namespace fs = std::filesystem;

std::string find_split(const std::string& root, const std::string& split) {
  for (const char* extension : {".jsonl", ".json", ".JSONL", ".JSON"}) {
    const fs::path file = fs::path(root) / (split + extension);
    if (fs::exists(file)) return file;
  }
  fail(SHMT_NOT_FOUND, "{} has neither {}.jsonl nor {}.json (see --qa-root and --splits)", quote(root),
       printable(split), printable(split));
}

void read_split(const std::string& file, uint64_t max_records, Plan& plan) {
  uint64_t records = 0;
  read_records(file, {{"audio_path"}}, plan.notes, [&](const Record& record) {
    std::string error = record.error;
    if (error.empty() && record.paths[0].empty()) error = "the record has no audio_path";
    if (error.empty()) {
      plan.sources.push_back(absolute_path(record.paths[0][0]));
    } else {
      plan.bad_records.push_back({text("{}:{}", file, record.line), error});
    }
    return ++records < max_records;
  });
  if (records == 0) plan.notes.push_back(text("{} has no records", quote(file)));
}

// As pathlib's stem.
std::string_view stem(std::string_view path) {
  const std::string_view name = base_name(path);
  const size_t dot = name.rfind('.');
  return dot == 0 || dot == name.size() - 1 ? name : name.substr(0, dot);
}

}  // namespace

Plan plan_splits(const Settings& settings, const RunRecipe& recipe) {
  const AudioSettings& audio = settings.audio;
  Plan plan{.kind = settings.kind, .recipe = recipe};
  if (!audio.no_spatial_cache) plan.required_channels = 4;
  plan.destination = [folder = absolute_path(audio.cache_dir)](const std::string& source) {
    return text("{}/{}-{:.16}.pt", folder, stem(source), sha1(source));
  };
  plan.present_result = plan.destination;

  for (const std::string& split : audio.splits) {
    read_split(find_split(audio.qa_root, split), audio.max_samples_per_split, plan);
  }
  // Bytes of UTF-8 sort as code points do.
  std::ranges::sort(plan.sources);
  plan.sources.erase(std::unique(plan.sources.begin(), plan.sources.end()), plan.sources.end());
  if (const auto bad = std::ranges::find_if_not(plan.sources, is_utf8); bad != plan.sources.end()) {
    fail(SHMT_INVALID_ARGUMENT, "{} is not UTF-8, which a manifest needs (rename the working folder)",
         quote(*bad));
  }
  return plan;
}

}  // namespace shmt::precompute
