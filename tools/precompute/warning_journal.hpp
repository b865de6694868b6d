// The warnings of the files that a shard has written. A cache file has no room for its own, and a resumed run
// does not decode it again, so without this a damaged file would be reported once at most.
#pragma once

#include <map>

#include "tools/precompute/plan.hpp"

namespace shmt::precompute {

class WarningJournal {
 public:
  // Reads what earlier runs left.
  WarningJournal(const std::string& folder, Shard shard);

  // Adds the earlier warnings of a file that is skipped to `warnings`.
  void recall(const std::string& source, std::vector<Problem>& warnings) const;
  // Before these files are written again. The others' warnings stay: they may be another dataset's.
  void forget(Sources sources);
  // Before the file gets its name. `meta` is the computation's metadata.
  void record(const std::string& source, const std::string& meta) const;

 private:
  std::string path_;
  std::multimap<std::string, std::string> earlier_;  // by the path as JSON
};

}  // namespace shmt::precompute
