#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "libshm/base/command_line.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/launcher.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/report.hpp"
#include "tools/precompute/settings.hpp"

namespace shmt::precompute {
namespace {

constexpr int kMaxWorkers = 1024;

constexpr const char* kFooter = R"(Examples:
  shm-precompute audio --qa-root data/qa --cache-dir cache --skip-existing
  shm-precompute video data/videos --target-fps 1
  shm-precompute image data/images --preset qwen2.5-vl --dtype bfloat16
  shm-precompute video data/videos --preset qwen2.5-vl --disk /nvme/cache
  torchrun --nproc-per-node 4 --no-python shm-precompute audio --qa-root data/qa --cache-dir cache

Flags may be spelled with _ or -.
Exit status: 0 done, 1 some files failed or an error, 2 usage, 130 interrupted.)";

// Accepts what Python Fire does: _ for -, "--overwrite False" and "--nooverwrite". CLI11 wants them reversed.
std::vector<std::string> respell(int argc, char** argv) {
  std::vector<std::string> args;
  for (int i = 1; i < argc; ++i) {
    std::string arg = argv[i];
    if (arg.starts_with("--")) std::replace(arg.begin(), std::ranges::find(arg, '='), '_', '-');
    const std::string word = lower_case(arg);
    if (!args.empty() && args.back() == "--overwrite" &&
        (word == "true" || word == "false" || word == "1" || word == "0")) {
      args.back() += "=" + word;
    } else {
      args.push_back(arg == "--nooverwrite" ? "--overwrite=false" : arg);
    }
  }
  std::ranges::reverse(args);
  return args;
}

struct ShardFlags {
  std::optional<int> index, count;
};

void add_shared_options(CLI::App& app, Settings& settings, ShardFlags& shard) {
  app.add_option("--num-workers", settings.workers.count,
                 "Files to work on at once (default: the usable cores)")
      ->check(CLI::Range(0, kMaxWorkers));
  app.add_option_function<double>(
         "--job-timeout", [&](double seconds) { settings.workers.time_ns = to_ns(seconds); },
         "Seconds that one file may take (default: 600)")
      ->check(CLI::PositiveNumber);
  app.add_option("--worker-memory", settings.workers.memory_bytes,
                 "Memory that one file may take (default: 4G)")
      ->transform(CLI::AsSizeValue(false).description("SIZE"));
  app.add_option("--shard-index", shard.index,
                 "This process's share (default: RANK, LOCAL_RANK or SLURM_PROCID)");
  app.add_option("--num-shards", shard.count,
                 "How many share the work (default: WORLD_SIZE or SLURM_NTASKS)");
  app.add_option("--report-dir", settings.report_dir, "Where to list failures (default: with the results)");
  auto* publish =
      app.add_flag("--publish", settings.publish, "Warm a running daemon's cache, and write no results");
  app.add_flag("--keep", settings.keep, "Make what is published not evictable")->needs(publish);
  app.add_option("--socket", settings.socket, "The daemon's socket (default: SHMTENSOR_SOCKET)")
      ->needs(publish);
  auto* folder =
      app.add_option("--disk", settings.disk.path, "Fill this folder for shmtensord --disk, with no daemon")
          ->type_name("DIR")
          ->excludes(publish);
  const auto set_capacity = [&](const std::string& size) {
    settings.disk.capacity = parse_size("--disk-capacity", size, disk::kMaxCapacity);
  };
  app.add_option_function<std::string>("--disk-capacity", set_capacity,
                                       "What it may hold (default: no limit)")
      ->type_name("SIZE")
      ->needs(folder);
  for (const char* other_place : {"--cache-dir", "--save-dir"}) {
    if (CLI::Option* option = app.get_option_no_throw(other_place)) folder->excludes(option);
  }
}

void add_audio_options(CLI::App& app, AudioSettings& audio) {
  app.add_option("--qa-root", audio.qa_root, "The folder with SPLIT.jsonl or SPLIT.json");
  app.add_option("--splits", audio.splits, "The splits to read (default: train valid)");
  app.add_option("--max-samples-per-split", audio.max_samples_per_split,
                 "Read only the first N records of each")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description("N"));
  app.add_option("--cache-dir", audio.cache_dir, "Where the .pt files and the manifest go");
  app.add_option("--cache-dtype", audio.cache_dtype, "The type of the stored tensors")
      ->check(CLI::IsMember({"float16", "float32", "bfloat16"}))
      ->capture_default_str();
  app.add_option("--model-id", audio.model_id,
                 "A model's name, or a folder with its preprocessor_config.json")
      ->capture_default_str();
  app.add_flag("--no-spatial-cache", audio.no_spatial_cache,
               "Leave out spatial_audio, which needs four channels");
  app.add_option("--batch-size,--spatial-qwen-repo", CLI::callback_t(), "Accepted, and of no effect")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

// A flag that sets an option of the preset.
template <typename T>
CLI::Option* add_preset_option(CLI::App& app, Settings& settings, const char* flag, const char* name,
                               const char* help) {
  return app.add_option_function<T>(
      flag,
      [&settings, name](const T& value) { settings.preset_options[name] = nlohmann::json(value).dump(); },
      help);
}

std::string refuse_infinite(const std::string& value) {
  return std::isfinite(std::atof(value.c_str())) ? "" : "it must be a finite number";
}

// A value that is no JSON is text.
void set_option(Settings& settings, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos)
    throw CLI::ValidationError("--option", quote(assignment) + " is not NAME=VALUE");
  const std::string value = assignment.substr(equals + 1);
  settings.preset_options[assignment.substr(0, equals)] =
      try_parse_json(value).is_discarded() ? json_string(value) : value;
}

// Returns the option of the media's folder.
CLI::Option* add_source_options(CLI::App& app, Settings& settings, const char* default_preset) {
  const std::string& kind = app.get_name();
  app.preparse_callback([&settings, default_preset](size_t) { settings.preset = default_preset; });
  CLI::Option* root = app.add_option(text("{}_root,--{}-root", kind, kind), settings.root,
                                     text("The folder with the {} files", kind));
  app.add_option("dataset_path,--dataset-path", settings.dataset_path,
                 text("A JSON list of records with {}_path or {}", kind, kind))
      ->needs(root);
  app.add_option("--preset", settings.preset,
                 "A name or a model's folder, whose settings the next flags change")
      ->default_str(default_preset);
  app.add_option("--option", CLI::callback_t(),
                 "Any option of the preset, as client calls take it; repeatable")
      ->type_name("NAME=VALUE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&settings](const std::string& assignment) { set_option(settings, assignment); });
  app.add_flag("--overwrite", settings.overwrite, "Compute the results again, also those of another recipe");
  app.add_flag("--skip-existing", settings.skip_existing,
               "Keep the results that are up to date: with --cache-dir, or to resume an --overwrite");
  add_preset_option<std::string>(app, settings, "--damaged", "damaged",
                                 "Whether to use what can be read of a damaged file (default: refuse)")
      ->check(CLI::IsMember({"refuse", "use"}));
  return root;
}

void add_sound_options(CLI::App& app, Settings& settings) {
  const auto set_limit = [&settings](double seconds) {
    settings.audio.max_seconds = seconds;
    if (!settings.preset.empty()) settings.preset_options["max_seconds"] = text("{}", seconds);
  };
  app.add_option_function<double>("--max-audio-seconds", set_limit,
                                  "Where to cut each clip (default: 20; with --preset, nowhere)")
      ->check(CLI::Range(0.001, 1e9).description("SECONDS"))
      ->check(refuse_infinite);
  add_preset_option<bool>(
      app, settings, "--align", "align",
      "true also cuts sound before a video's first frame; false fills no late start or gap");
}

void add_folder_options(CLI::App& app, Settings& settings, const char* default_preset) {
  add_source_options(app, settings, default_preset)->required();
  app.add_option("--save-dir", settings.save_dir,
                 text("Where the results go (default: beside each {})", app.get_name()));
}

void add_video_options(CLI::App& app, Settings& video) {
  add_folder_options(app, video, "frame-cache");
  add_preset_option<int64_t>(app, video, "--max-frames", "max_frames",
                             "The most frames to take from one video (default: 120)");
  add_preset_option<double>(app, video, "--target-fps", "fps", "Frames to take from each second (default: 1)")
      ->check(refuse_infinite);
  add_preset_option<int64_t>(app, video, "--image-factor", "image_factor",
                             "Sides are multiples of this (default: 28)");
  add_preset_option<int64_t>(app, video, "--min-pixels", "min_pixels",
                             "The least area of a frame (default: 100352)");
  add_preset_option<int64_t>(app, video, "--max-pixels", "max_pixels",
                             "The greatest area of a frame (default: 200704)");
}

void add_image_options(CLI::App& app, Settings& image) {
  add_folder_options(app, image, "qwen2.5-vl");
  add_preset_option<int64_t>(app, image, "--min-pixels", "min_pixels", "The least area, for Qwen");
  add_preset_option<int64_t>(app, image, "--max-pixels", "max_pixels", "The greatest area, for Qwen");
  add_preset_option<std::string>(app, image, "--output", "output",
                                 "The processor's tensors (the default), or uint8 frames")
      ->check(CLI::IsMember({"tensors", "frames"}));
  add_preset_option<std::string>(app, image, "--dtype", "dtype",
                                 "Of the tensors (default: float32); uint8 is not normalised")
      ->check(CLI::IsMember({"float16", "float32", "bfloat16", "uint8"}));
  add_preset_option<std::string>(app, image, "--background", "background",
                                 "What shows through (default: white); none drops alpha")
      ->check(CLI::IsMember({"white", "none"}));
}

// The .pt files have one recipe, and come from splits. Only results for a daemon may have a preset or a
// folder.
void check_audio_choice(const Settings& settings, bool has_options) {
  const AudioSettings& audio = settings.audio;
  const bool has_preset = !settings.preset.empty();
  if (settings.writes_cache_files() && (has_preset || !settings.root.empty()))
    throw CLI::ValidationError("--preset and a folder of audio files need --disk or --publish");
  if (audio.qa_root.empty() && settings.root.empty()) throw CLI::RequiredError("--qa-root");
  if (!has_preset && (!settings.root.empty() || has_options)) throw CLI::RequiredError("--preset");
  if (audio.cache_dir.empty() && settings.writes_cache_files()) throw CLI::RequiredError("--cache-dir");
}

}  // namespace

Settings parse_command_line(int argc, char** argv) {
  Settings settings;
  ShardFlags shard;

  CLI::App app("Computes a dataset's audio features, video frames or image tensors into files.",
               "shm-precompute");
  set_up_program(app, kFooter);
  app.require_subcommand(1);
  CLI::App& audio_command =
      *app.add_subcommand("audio", "Log-mel features of the clips that a dataset lists");
  CLI::App& video_command = *app.add_subcommand("video", "Sampled and resized frames of videos");
  CLI::App& image_command = *app.add_subcommand("image", "A model's tensors for images, as safetensors");
  add_audio_options(audio_command, settings.audio);
  add_source_options(audio_command, settings, "")->excludes("--qa-root");
  add_sound_options(audio_command, settings);
  for (const char* flag : {"--cache-dtype", "--model-id", "--no-spatial-cache"})
    audio_command.get_option("--preset")->excludes(flag);
  add_video_options(video_command, settings);
  add_image_options(image_command, settings);
  for (CLI::App* command : {&audio_command, &video_command, &image_command})
    add_shared_options(*command, settings, shard);

  parse_or_exit(app, [&] {
    app.parse(respell(argc, argv));
    if (audio_command.parsed()) check_audio_choice(settings, audio_command.count("--option") > 0);
    settings.shard = resolve_shard(shard.index, shard.count);
  });
  settings.workers.count = std::max(settings.workers.count, 1U);  // to a DataLoader, 0 means one process
  settings.kind = app.get_subcommands().front()->get_name();
  return settings;
}

}  // namespace shmt::precompute
