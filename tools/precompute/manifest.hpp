// The files that map each clip's path to its cache file. After any failure, a run may not know of every good
// file, so it keeps the earlier entries whose files are still there.
#pragma once

#include "tools/precompute/tally.hpp"

namespace shmt::precompute {

void write_shard_manifest(const AudioSettings& settings, const Plan& plan, Shard shard,
                          const Outcome& outcome);

struct WrittenManifest {
  std::string path;
  size_t kept;  // entries that only an earlier manifest had
};

// `failed` is sorted, and covers all shards.
WrittenManifest write_manifest(const AudioSettings& settings, const Plan& plan, Shard writer,
                               const std::vector<std::string>& failed);

}  // namespace shmt::precompute
