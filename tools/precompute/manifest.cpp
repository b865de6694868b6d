#include "tools/precompute/manifest.hpp"

#include <algorithm>
#include <utility>

#include "features/recipe/audio_recipe.hpp"
#include "files/atomic_file.hpp"
#include "libshm/base/error.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/report.hpp"

namespace shmt::precompute {
namespace {

// Entry by entry: as one JSON value in memory, a large manifest would take several times its size.
void append_entries(AtomicFile& file, const Plan& plan, Shard shard, const std::vector<std::string>& failed) {
  file.append("  \"entries\": {");
  const char* separator = "";
  for (size_t i = shard.index; i < plan.sources.size(); i += shard.count) {
    const std::string& source = plan.sources[i];
    if (std::ranges::binary_search(failed, source)) continue;
    const std::string name(base_name(plan.destination(source)));
    file.append(
        text("{}\n    {}: {}", std::exchange(separator, ","), json_string(source), json_string(name)));
  }
  file.append("\n  },\n");
}

}  // namespace

void write_shard_manifest(const AudioSettings& settings, const Plan& plan, Shard shard,
                          const Outcome& outcome) {
  std::vector<std::string> failed(outcome.failures.size());
  std::ranges::transform(outcome.failures, failed.begin(), &Problem::subject);
  std::ranges::sort(failed);

  AtomicFile file(text("{}/manifest.{}.json", absolute_path(settings.cache_dir), shard_name(shard)));
  file.append("{\n");
  append_entries(file, plan, shard, failed);
  file.append(text("  \"skipped\": {}\n}}\n", outcome.skipped));
  file.commit();
}

std::string write_manifest(const AudioSettings& settings, const Plan& plan, Shard writer,
                           const std::vector<std::string>& failed) {
  const std::string folder = absolute_path(settings.cache_dir);
  std::string splits;
  for (const std::string& split : settings.splits)
    splits += (splits.empty() ? "" : ", ") + json_string(split);

  AtomicFile file(folder + "/manifest.json", writer.index);  // two shards may both be last
  file.append(text("{{\n  \"cache_dir\": {},\n", json_string(folder)));
  append_entries(file, plan, {}, failed);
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
                   plan.sources.size(), kAudioRate, kMaxAudioSeconds, settings.cache_dtype));
  file.commit();
  return file.path();
}

}  // namespace shmt::precompute
