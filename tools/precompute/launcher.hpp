// What torchrun and Slurm say of this process.
#pragma once

#include <optional>

#include "tools/precompute/settings.hpp"

namespace shmt::precompute {

// The launcher fills in what the flags leave out. Throws InvalidArgument.
Shard resolve_shard(std::optional<int> index, std::optional<int> count);
// torchrun kills every rank as soon as one fails, so there the last to finish fails for all.
bool under_torchrun();

}  // namespace shmt::precompute
