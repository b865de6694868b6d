// What torchrun and Slurm say of this process.
#pragma once

#include "tools/precompute/settings.hpp"

namespace shmt::precompute {

struct ShardFlags {
  std::optional<int> index;
  std::optional<int> count;
};

// The launcher fills in what the flags leave out. Throws InvalidArgument.
Shard resolve_shard(ShardFlags flags);
// It kills every rank as soon as one fails, so there the last to finish fails for all.
bool under_torchrun();

}  // namespace shmt::precompute
