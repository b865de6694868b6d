// The files that map each clip's path to its cache file.
#pragma once

#include "tools/precompute/tally.hpp"

namespace shmt::precompute {

void write_shard_manifest(const AudioSettings& settings, const Plan& plan, Shard shard,
                          const Outcome& outcome);

// `failed` is sorted, and covers all shards. Returns the manifest's path.
std::string write_manifest(const AudioSettings& settings, const Plan& plan, Shard writer,
                           const std::vector<std::string>& failed);

}  // namespace shmt::precompute
