#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/plan.hpp"
#include "tools/precompute/records.hpp"
#include "tools/precompute/report.hpp"

namespace shmt::precompute {
namespace {

namespace fs = std::filesystem;

constexpr std::array kExtensions{".3gp",  ".avi", ".flv", ".m2ts", ".m4v", ".mkv",  ".mov", ".mp4",
                                 ".mpeg", ".mpg", ".mts", ".ogv",  ".ts",  ".webm", ".wmv"};

void list_folder(const std::string& root, Plan& plan) {
  std::error_code error;
  fs::directory_iterator entries(root, error);
  if (error) throw_system_error(error.value(), text("cannot list {}", quote(root)));
  for (const fs::directory_entry& entry : entries) {
    // macOS leaves a "._NAME" of attributes beside each file that it copies.
    if (entry.path().filename().string().starts_with("._") || entry.is_directory(error)) continue;
    if (std::ranges::count(kExtensions, lower_case(entry.path().extension().string())) > 0) {
      plan.sources.push_back(absolute_path(entry.path().string()));
    }
  }
}

void read_dataset(const std::string& file, const fs::path& root, Plan& plan) {
  uint64_t without_video = 0;
  read_records(file, {"video_path", "video"}, plan.notes, [&](const Record& record) {
    std::error_code unreachable;
    if (!record.error.empty()) {
      plan.bad_records.push_back({text("{}:{}", file, record.line), record.error});
    } else if (const std::string& given = record.paths[0]; !given.empty()) {
      plan.sources.push_back(absolute_path(fs::exists(given, unreachable) ? given : (root / given).string()));
    } else if (!record.paths[1].empty()) {
      plan.sources.push_back(absolute_path((root / record.paths[1]).string()));
    } else {
      ++without_video;
    }
    return true;
  });
  if (without_video > 0) {
    plan.notes.push_back(text("passed over {} records with neither video_path nor video", without_video));
  }
}

void refuse_equal_names(const std::vector<std::string>& sources) {
  std::unordered_map<std::string_view, std::string_view> first_with_name;
  for (const std::string& source : sources) {
    const auto [first, is_new] = first_with_name.emplace(base_name(source), source);
    if (is_new) continue;
    fail(SHMT_INVALID_ARGUMENT,
         "{} and {} would share one file in --save-dir (drop that flag, or rename one)", quote(first->second),
         quote(source));
  }
}

}  // namespace

std::string make_recipe(const VideoSettings& settings) {
  std::string recipe = R"({"preset": )" + json_string(settings.preset);
  const auto add = [&](const char* name, const auto& value) {
    if (value) recipe += text(R"(, "{}": {})", name, *value);
  };
  add("fps", settings.target_fps);
  add("max_frames", settings.max_frames);
  add("image_factor", settings.image_factor);
  add("min_pixels", settings.min_pixels);
  add("max_pixels", settings.max_pixels);
  return recipe + "}";
}

Plan make_plan(const VideoSettings& settings, const std::string& recipe) {
  Plan plan;
  plan.kind = "video";
  plan.recipe = recipe;
  plan.skip_existing = !settings.overwrite;
  if (settings.dataset_path.empty()) {
    list_folder(settings.video_root, plan);
  } else {
    read_dataset(settings.dataset_path, settings.video_root, plan);
  }
  std::ranges::sort(plan.sources);
  plan.sources.erase(std::unique(plan.sources.begin(), plan.sources.end()), plan.sources.end());

  if (settings.save_dir.empty()) {
    plan.destination = [](const std::string& source) { return source + ".frame_cache"; };
  } else {
    refuse_equal_names(plan.sources);
    plan.destination = [folder = absolute_path(settings.save_dir)](const std::string& source) {
      return text("{}/{}.frame_cache", folder, base_name(source));
    };
  }
  return plan;
}

}  // namespace shmt::precompute
