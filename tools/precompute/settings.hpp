// What the command line and the environment ask for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "features/disk/folder.hpp"
#include "workers/worker_pool.hpp"

namespace shmt::precompute {

enum ExitCode : int { kExitDone = 0, kExitFailed = 1, kExitUsage = 2, kExitInterrupted = 130 };

struct Shard {
  int index = 0;
  int count = 1;
};

struct PresetChoice {
  std::string name;
  std::map<std::string, std::string> options;  // as JSON
};

struct AudioSettings {
  PresetChoice preset;  // without a name, the recipe is that of the .pt files
  std::string qa_root;
  std::vector<std::string> splits{"train", "valid"};
  uint64_t max_samples_per_split = UINT64_MAX;
  std::string cache_dir;
  std::string cache_dtype = "float16";
  std::string model_id = "Qwen/Qwen2.5-Omni-7B";
  bool skip_existing = false;
  bool no_spatial_cache = false;
};

// Of the commands that take a folder's files, or those of a list, and write a result for each.
struct FolderSettings {
  std::string kind;
  std::string root;
  std::string dataset_path;
  std::string save_dir;
  PresetChoice preset;
  bool overwrite = false;
};

struct Settings {
  std::string kind;  // the command
  std::variant<AudioSettings, FolderSettings> media;
  std::string results_dir;  // empty if each result goes beside its source
  std::string fallback_report_dir;
  Shard shard;
  WorkerLimits workers;
  std::string report_dir;
  disk::FolderSettings disk;  // with a path, the results go there
  bool publish = false;
  bool keep = false;
  std::string socket;

  // Whether it writes a file for each source, for trainers to load. Otherwise the results are for a daemon.
  bool writes_cache_files() const { return !publish && disk.path.empty(); }
};

// Prints the help, the version or a usage error, and then gives the exit code instead.
std::variant<Settings, ExitCode> parse_command_line(int argc, char** argv);

}  // namespace shmt::precompute
