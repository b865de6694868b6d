// The things that can be done with a shard's files.
#pragma once

#include "tools/precompute/checklist.hpp"
#include "tools/precompute/tally.hpp"

namespace shmt::precompute {

// Ends the reason of a failure where that is so.
inline constexpr std::string_view kEarlierResultStays =
    "; an earlier result is still there, and may be wrong";

// Looks at the cache files that are there, and returns the sources that need a new one. It changes none of
// them. Throws if one is of another recipe, unless that may be overwritten.
std::vector<const std::string*> check_files(const Plan& plan, Sources sources, const Settings& settings,
                                            const std::string& report_folder, Checklist& checklist,
                                            Tally& tally);

// Has worker processes write the cache files. Throws where going on is pointless, as on a full disk, and
// Interrupted on SIGINT or SIGTERM.
void write_files(const Plan& plan, Sources sources, const WorkerLimits& limits, Checklist& checklist,
                 Tally& tally);

// Makes the folder if need be. What is written there is shared with its group, if that may write to it.
std::unique_ptr<disk::Folder> open_disk(disk::FolderSettings settings);
// Computes the results that the folder lacks. Throws if it does not take one.
void fill_disk(const Plan& plan, Sources sources, const Settings& settings, disk::Folder& folder,
               Tally& tally);

// Has a running daemon compute the results and hold them. Returns how many of them it has evicted again.
uint64_t publish(const Plan& plan, Sources sources, const Settings& settings, Tally& tally);

}  // namespace shmt::precompute
