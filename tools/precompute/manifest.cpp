#include "tools/precompute/manifest.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "features/recipe/audio_recipe.hpp"
#include "files/atomic_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/json.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/report.hpp"

namespace shmt::precompute {
namespace {

using Entries = std::map<std::string, std::string>;

// What one manifest gets from this run.
struct Results {
  const Plan& plan;
  Shard shard;
  const std::vector<std::string>& failed;  // sorted

  bool has(size_t index) const {
    return std::cmp_equal(index % shard.count, shard.index) &&
           !std::ranges::binary_search(failed, plan.sources[index]);
  }
  bool has(const std::string& source) const {
    const auto found = std::ranges::lower_bound(plan.sources, source);
    return found != plan.sources.end() && *found == source && has(found - plan.sources.begin());
  }
  bool empty() const {
    for (size_t i = 0; i < plan.sources.size(); ++i) {
      if (has(i)) return false;
    }
    return true;
  }
};

// Manifests are read and written entry by entry: as one JSON value, a large one would take several times its
// size in memory.
Entries entries_to_keep(const std::string& folder, const std::string& manifest, const Results& results) {
  Entries kept;
  if (results.failed.empty() && results.plan.bad_records.empty()) return kept;
  const auto note_entry = [&](const JsonItem& item) {
    if (item.depth < 2) return item.depth == 0 || item.key == "entries" ? JsonUse::kKeep : JsonUse::kSkip;
    const std::string source(item.key);
    const auto* name = item.value.get_ptr<const std::string*>();
    if (name != nullptr && !results.has(source) && result_exists(folder + "/" + *name))
      kept.emplace(source, *name);
    return JsonUse::kSkip;
  };
  try {
    parse_json(*std::ifstream(manifest).rdbuf(), {}, {note_entry});
  } catch (const JsonError&) {
    // There is none yet, or it is damaged from here on.
  }
  return kept;
}

void append_entries(AtomicFile& file, const Results& results, const Entries& kept) {
  const char* separator = "";
  const auto append = [&](const std::string& source, const std::string& name) {
    file.append(
        text("{}\n    {}: {}", std::exchange(separator, ","), json_string(source), json_string(name)));
  };
  file.append("  \"entries\": {");
  auto next_kept = kept.begin();
  for (size_t i = 0; i < results.plan.sources.size(); ++i) {
    const std::string& source = results.plan.sources[i];
    for (; next_kept != kept.end() && next_kept->first < source; ++next_kept)
      append(next_kept->first, next_kept->second);
    if (results.has(i)) append(source, std::string(base_name(results.plan.destination(source))));
  }
  for (; next_kept != kept.end(); ++next_kept) append(next_kept->first, next_kept->second);
  file.append("\n  },\n");
}

}  // namespace

void write_shard_manifest(const AudioSettings& settings, const Plan& plan, Shard shard,
                          const Outcome& outcome) {
  std::vector<std::string> failed(outcome.failures.size());
  std::ranges::transform(outcome.failures, failed.begin(), &Problem::subject);
  std::ranges::sort(failed);

  const std::string folder = absolute_path(settings.cache_dir);
  const Results results{plan, shard, failed};
  AtomicFile file(text("{}/manifest.{}.json", folder, shard_name(shard)));
  file.append("{\n");
  append_entries(file, results, entries_to_keep(folder, file.path(), results));
  file.append(text("  \"skipped\": {}\n}}\n", outcome.skipped));
  file.commit();
}

WrittenManifest write_manifest(const AudioSettings& settings, const Plan& plan, Shard writer,
                               const std::vector<std::string>& failed) {
  const std::string folder = absolute_path(settings.cache_dir);
  std::string splits;
  for (const std::string& split : settings.splits)
    splits += (splits.empty() ? "" : ", ") + json_string(split);

  const std::string path = folder + "/manifest.json";
  const Results results{plan, {}, failed};
  const Entries kept = entries_to_keep(folder, path, results);
  if (!kept.empty() && results.empty()) return {path, kept.size()};  // with the metadata that describes them
  const auto is_unlisted = [&](const auto& entry) {
    return !std::ranges::binary_search(plan.sources, entry.first);
  };

  AtomicFile file(path, writer.index);  // two shards may both be last
  file.append(text("{{\n  \"cache_dir\": {},\n", json_string(folder)));
  append_entries(file, results, kept);
  file.append(text(R"(  "metadata": {{
    "model_id": {},
    "qa_root": {},
    "splits": [{}],
    "num_unique_audio": {},
    "sample_rate": {},
    "max_audio_seconds": {},
    "cache_dtype": "{}"
  }}
}}
)",
                   json_string(settings.model_id), json_string(absolute_path(settings.qa_root)), splits,
                   plan.sources.size() + std::ranges::count_if(kept, is_unlisted), kAudioRate,
                   settings.max_seconds, settings.cache_dtype));
  file.commit();
  return {path, kept.size()};
}

}  // namespace shmt::precompute
