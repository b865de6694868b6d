#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/plan.hpp"
#include "tools/precompute/records.hpp"

namespace shmt::precompute {
namespace {

namespace fs = std::filesystem;

struct FolderKind {
  std::string_view name;
  std::string_view extensions;  // each with a space after it
  const char* result_suffix;
  RecordFields fields;  // the first is a path that may also stand alone, and the others lie under the root
};

const FolderKind& folder_kind(std::string_view name) {
  static const std::array kKinds{
      FolderKind{"audio",
                 ".aac .aif .aiff .flac .m4a .mp3 .oga .ogg .opus .wav .wma ",
                 "",
                 {{"audio_path", "audio"}}},
      FolderKind{"video",
                 ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv ",
                 ".frame_cache",
                 {{"video_path", "video"}}},
      FolderKind{"image",
                 ".avif .bmp .gif .heic .heif .jpeg .jpg .png .tif .tiff .webp ",
                 ".safetensors",
                 {{"image_path", "image", "images"}, true}},
  };
  return *std::ranges::find(kKinds, name, &FolderKind::name);
}

void list_folder(const std::string& root, const FolderKind& kind, Plan& plan) {
  std::error_code error;
  fs::directory_iterator entries(root, error);
  if (error) throw_system_error(error.value(), text("cannot list {}", quote(root)));
  for (const fs::directory_entry& entry : entries) {
    // macOS leaves a "._NAME" of attributes beside each file that it copies.
    if (entry.path().filename().string().starts_with("._") || entry.is_directory(error)) continue;
    const std::string extension = lower_case(entry.path().extension().string());
    if (!extension.empty() && kind.extensions.find(extension + ' ') != std::string_view::npos) {
      plan.sources.push_back(absolute_path(entry.path().string()));
    }
  }
}

void read_dataset(const std::string& file, const fs::path& root, const FolderKind& kind, Plan& plan) {
  uint64_t without_media = 0;
  read_records(file, kind.fields, plan.notes, [&](const Record& record) {
    const auto field = std::ranges::find_if(record.paths, [](const auto& paths) { return !paths.empty(); });
    if (!record.error.empty()) {
      plan.bad_records.push_back({text("{}:{}", file, record.line), record.error});
    } else if (field == record.paths.end()) {
      ++without_media;
    } else {
      for (const std::string& given : *field) {
        std::error_code unreachable;
        const bool stands_alone = field == record.paths.begin() && fs::exists(given, unreachable);
        plan.sources.push_back(absolute_path(stands_alone ? given : (root / given).string()));
      }
    }
    return true;
  });
  if (without_media > 0)
    plan.notes.push_back(
        text("passed over {} records with neither {}_path nor {}", without_media, kind.name, kind.name));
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

Plan plan_folder(const Settings& settings, const std::string& recipe) {
  const FolderKind& kind = folder_kind(settings.kind);
  Plan plan{.kind = settings.kind, .recipe = recipe, .skip_existing = !settings.overwrite};
  if (settings.dataset_path.empty()) {
    list_folder(settings.root, kind, plan);
  } else {
    read_dataset(settings.dataset_path, settings.root, kind, plan);
  }
  std::ranges::sort(plan.sources);
  plan.sources.erase(std::unique(plan.sources.begin(), plan.sources.end()), plan.sources.end());

  if (settings.save_dir.empty()) {
    plan.destination = [&kind](const std::string& source) { return source + kind.result_suffix; };
  } else {
    refuse_equal_names(plan.sources);
    plan.destination = [&kind, folder = absolute_path(settings.save_dir)](const std::string& source) {
      return text("{}/{}{}", folder, base_name(source), kind.result_suffix);
    };
  }
  return plan;
}

}  // namespace shmt::precompute
