#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "features/disk/names.hpp"
#include "files/atomic_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/folder_walk.hpp"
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
      FolderKind{
          "audio",
          ".aac .ac3 .aif .aifc .aiff .amr .ape .au .caf .flac .m4a .m4b .mka .mp2 .mp3 .oga .ogg .opus "
          ".rf64 .sph .w64 .wav .wave .weba .wma .wv ",
          "",
          {{"audio_path", "audio"}}},
      FolderKind{
          "video",
          ".3g2 .3gp .asf .avi .divx .f4v .flv .m2t .m2ts .m2v .m4v .mkv .mov .mp4 .mpe .mpeg .mpg .mts "
          ".mxf .ogv .qt .ts .vob .webm .wmv .y4m ",
          ".frame_cache",
          {{"video_path", "video"}}},
      FolderKind{
          "image",
          ".apng .avif .bmp .gif .heic .heif .hif .ico .j2c .j2k .jfif .jif .jp2 .jpc .jpe .jpeg .jpf .jpg "
          ".jpx .jxl .mpo .pbm .pfm .pgm .pjp .pjpeg .png .pnm .ppm .tga .tif .tiff .webp ",
          ".safetensors",
          {{"image_path", "image", "images"}, true}},
  };
  return *std::ranges::find(kKinds, name, &FolderKind::name);
}

// Whether a run has written it.
bool is_own_file(std::string_view name) {
  return name.ends_with(".frame_cache") || name.ends_with(".safetensors") ||
         name.starts_with("precompute-report.") || name.starts_with(".precompute-") ||
         AtomicFile::is_partial_name(name) || disk::is_own_name(name);
}

void list_folder(const std::string& root, const FolderKind& kind, Plan& plan) {
  std::string example;
  const Walk walk = walk_folder(root, [&](const fs::path& file) {
    const std::string name = file.filename(), extension = lower_case(file.extension().string());
    // macOS leaves a "._NAME" of attributes beside each file that it copies.
    if (!name.starts_with("._") && !extension.empty() &&
        kind.extensions.find(extension + ' ') != std::string_view::npos) {
      plan.sources.push_back(file);
    } else if (!is_own_file(name) && plan.passed_over++ == 0) {
      example = file;
    }
  });
  plan.bad_records = walk.unreadable;
  if (plan.passed_over > 0) {
    plan.notes.push_back(
        text("passed over {} files that are not named as {} files are, such as {} (a list can name any file)",
             plan.passed_over, kind.name, quote(example)));
  }
  if (!walk.passed_over.empty()) {
    plan.notes.push_back(text("passed over {} folders that are hidden or have another path, such as {}",
                              walk.passed_over.size(), quote(walk.passed_over.front())));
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

// A source's path below the root, which a list may also spell without its links.
Plan::PathOf mirrored_in(const std::string& folder, const std::string& root, const char* suffix) {
  std::error_code absent;
  const std::array roots{(fs::path(root) / "").string(), (fs::canonical(root, absent) / "").string()};
  return [=](const std::string& source) {
    for (const std::string& above : roots) {
      if (!above.empty() && source.starts_with(above))
        return text("{}/{}{}", folder, source.substr(above.size()), suffix);
    }
    return text("{}/_absolute{}{}", folder, source, suffix);
  };
}

// Earlier releases named a result in --save-dir after its source's file name alone. If only one source
// has that name, check_files() finds out whether the result is its own.
void adopt_flat_names(const std::string& folder, const std::string& root, const char* suffix, Plan& plan) {
  std::unordered_map<std::string_view, std::string_view> candidates;  // sources, by their file names
  const auto flat_name = [=](const std::string& source) {
    return text("{}/{}{}", folder, base_name(source), suffix);
  };
  for (const std::string& source : plan.sources) {
    const std::string flat = flat_name(source), mirrored = plan.destination(source);
    if (flat != mirrored && !result_exists(mirrored) && result_exists(flat))
      candidates.emplace(base_name(source), source);
  }
  const auto rule_out = [&](const std::string& file) {
    const auto found = candidates.find(base_name(file));
    std::error_code absent;
    if (found != candidates.end() && found->second != file && !fs::equivalent(found->second, file, absent))
      candidates.erase(found);
  };
  std::ranges::for_each(plan.sources, rule_out);
  if (!candidates.empty() && fs::is_directory(root))
    walk_folder(root, rule_out);  // another list may have named it
  if (candidates.empty()) return;

  plan.notes.push_back(
      text("{} results are directly in --save-dir, as earlier releases put them; they stay as they are, and "
           "a source whose result is not among them gets one in its subfolder",
           candidates.size()));
  const auto names = std::make_shared<std::unordered_set<std::string>>();
  for (const auto& [name, source] : candidates) names->emplace(source);
  plan.present_result = [=, destination = plan.destination](const std::string& source) {
    return names->contains(source) ? flat_name(source) : destination(source);
  };
}

}  // namespace

Plan plan_folder(const Settings& settings, const RunRecipe& recipe) {
  const FolderKind& kind = folder_kind(settings.kind);
  const std::string root = absolute_path(settings.root), save_dir = absolute_path(settings.save_dir);
  Plan plan{.kind = settings.kind, .recipe = recipe};
  if (settings.dataset_path.empty()) {
    list_folder(root, kind, plan);
  } else {
    read_dataset(settings.dataset_path, root, kind, plan);
  }
  std::ranges::sort(plan.sources);
  plan.sources.erase(std::unique(plan.sources.begin(), plan.sources.end()), plan.sources.end());

  if (settings.save_dir.empty()) {
    plan.present_result =
        plan.destination = [&kind](const std::string& source) { return source + kind.result_suffix; };
  } else {
    plan.present_result = plan.destination = mirrored_in(save_dir, root, kind.result_suffix);
    adopt_flat_names(save_dir, root, kind.result_suffix, plan);
  }
  return plan;
}

}  // namespace shmt::precompute
