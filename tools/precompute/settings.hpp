// What the command line and the environment ask for.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "features/disk/folder.hpp"
#include "workers/worker_pool.hpp"

namespace shmt::precompute {

enum ExitCode : int { kExitDone = 0, kExitFailed = 1, kExitUsage = 2, kExitInterrupted = 130 };

// What the command line asks for cannot be done.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Shard {
  int index = 0;
  int count = 1;
};

// For audio that is listed in a dataset's splits.
struct AudioSettings {
  std::string qa_root;
  std::vector<std::string> splits{"train", "valid"};
  uint64_t max_samples_per_split = UINT64_MAX;
  std::string cache_dir;
  std::string cache_dtype = "float16";
  std::string model_id = "Qwen/Qwen2.5-Omni-7B";
  double max_seconds = 20;
  bool no_spatial_cache = false;
};

struct Settings {
  std::string kind;  // the command
  std::string root;  // the folder with the media
  std::string dataset_path;
  AudioSettings audio;
  std::string preset;                                 // for audio, none means the recipe of the .pt files
  std::map<std::string, std::string> preset_options;  // the values as JSON
  std::string save_dir;                               // empty if each result goes beside its source
  bool overwrite = false;
  bool skip_existing = false;
  Shard shard;
  WorkerLimits workers;
  std::string report_dir;
  disk::FolderSettings disk;  // with a path, the results go there
  bool publish = false;
  bool keep = false;
  std::string socket;

  // Whether the sources come from the splits of `audio`, and not from `root`.
  bool reads_splits() const { return kind == "audio" && root.empty(); }
  // Whether it writes a file for each source, for trainers to load. Otherwise the results are for a daemon.
  bool writes_cache_files() const { return !publish && disk.path.empty(); }
  // Whether results that are up to date stay. Like the script that they replace, the .pt files need the flag.
  bool skips_results() const {
    return skip_existing || !(overwrite || (reads_splits() && writes_cache_files()));
  }
};

// Exits after the help, the version or a usage error.
Settings parse_command_line(int argc, char** argv);

}  // namespace shmt::precompute
