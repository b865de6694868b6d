// The things that can be done with a shard's files.
#pragma once

#include "tools/precompute/tally.hpp"
#include "tools/precompute/warning_journal.hpp"

namespace shmt::precompute {

// Has worker processes write the cache files. Throws where going on is pointless, as on a full disk, and
// Interrupted on SIGINT or SIGTERM.
void write_files(const Plan& plan, Sources sources, const WorkerLimits& limits, const WarningJournal& journal,
                 Tally& tally);

// Makes the folder if need be. What is written there is shared with its group, if that may write to it.
std::unique_ptr<disk::Folder> open_disk(disk::FolderSettings settings);
// Computes the results that the folder lacks. Throws if it does not take one.
void fill_disk(const Plan& plan, Sources sources, const WorkerLimits& limits, disk::Folder& folder,
               Tally& tally);

// Has a running daemon compute the results and hold them. Returns how many of them it has evicted again.
uint64_t publish(const Plan& plan, Sources sources, const Settings& settings, Tally& tally);

}  // namespace shmt::precompute
