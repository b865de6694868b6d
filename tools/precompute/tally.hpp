#pragma once

#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "tools/precompute/plan.hpp"
#include "tools/precompute/progress.hpp"

namespace shmt::precompute {

// What came of one shard's files.
struct Outcome {
  uint64_t succeeded = 0;
  uint64_t skipped = 0;
  uint64_t did_not_fit = 0;  // in the daemon
  uint64_t capped = 0;       // of those that succeeded, by max_frames
  uint64_t cut = 0;          // clips, by max_seconds
  std::vector<Problem> failures;
  std::vector<Problem> warnings;
};

// Adds each file's result to an Outcome, and shows it. Any thread may use it.
class Tally {
 public:
  // Without a report to hold them, all problems are printed; with one, only the first few.
  Tally(Outcome& outcome, const std::string& prefix, uint64_t total, bool has_report, uint64_t quiet_ns = 0);

  // `meta` is the computation's metadata.
  void succeeded(const std::string& source, const std::string& meta);
  void skipped(const std::string& source, const std::string& meta);
  void failed(const std::string& source, const std::string& reason);
  void did_not_fit();
  // A later step deals with the file.
  void postponed();
  void bad_record(const Problem& problem);

  // Keeps the time current while no file finishes.
  void refresh();

 private:
  // These are called with the mutex held.
  void add_warnings(const std::string& source, const nlohmann::json& meta);
  void add(std::vector<Problem>& list, const char* label, const Problem& problem);

  std::mutex mutex_;
  Outcome& outcome_;
  Progress progress_;
  bool has_report_;
  uint64_t done_ = 0;
};

}  // namespace shmt::precompute
