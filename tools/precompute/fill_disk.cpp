#include <sys/stat.h>

#include "features/disk/names.hpp"
#include "features/recipe/recipe.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/threads.hpp"
#include "tools/precompute/work.hpp"

namespace shmt::precompute {
namespace {

// Only address space is reserved. Memory is taken as a result is written.
constexpr uint64_t kLargestResult = 64 * kGiB;
constexpr uint64_t kKeptResultBytes = 128 * kMiB;

// One thread, which hashes, waits for a worker of its own, and writes.
class DiskFiller {
 public:
  DiskFiller(const Plan& plan, const Settings& settings, uint32_t cores, disk::Folder& folder, Tally& tally)
      : skips_results_(settings.skips_results()),
        folder_(folder),
        tally_(tally),
        recipe_(parse_recipe(plan.kind, plan.recipe.resolved)),
        job_{.kind = plan.kind,
             .recipe = plan.recipe.resolved,
             .cores = cores,
             .canonical_recipe = recipe_.canonical_text(),
             .capacity = std::min(kLargestResult, folder.settings().capacity),
             .capacity_flag = "--disk-capacity"},
        worker_(settings.workers) {
    worker_.start(VersionsJob{});
    decoders_ = worker_.await().decoders;
  }

  void operator()(const std::string& source) {
    std::string content;
    JobResult result;
    SharedFd buffer;
    try {
      const UniqueFd media = open_to_read(source);
      if (!media) fail_errno("cannot open the file");
      content = identify(media.get());
      if (const auto kept = skips_results_ ? whole_result(content) : std::nullopt)
        return tally_.skipped(source, kept->meta);
      buffer = worker_.start(job_, media.get(), buffers_).buffer;
      result = worker_.await();
      if (content.empty() || !result.source_was_as_identified)
        fail(SHMT_BAD_MEDIA, "the file changed while it was being read (run again once it is left alone)");
    } catch (const Error& error) {
      return tally_.failed(source, error.what());
    }
    decoders_ = result.decoders;
    folder_.write(name_for(content, recipe_), result.meta, FinishedResult(recipe_, result.tensors),
                  buffer->get());
    tally_.succeeded(source, result.meta);
  }

 private:
  // Returns the SHA-256 of the content; or nothing, if that is changing.
  std::string identify(int media) {
    KnownFiles none;
    job_.identity = identify_source(media, none, *recipe_.kind, {});
    const std::string content = content_named_by(job_.identity);
    return content.empty() ? hash_content(media, job_.identity, [](uint64_t) {}) : content;
  }

  std::string name_for(const std::string& content, const Recipe& recipe) const {
    return disk::result_name(content, recipe.canonical_text(), decoders_);
  }

  // As a daemon would find it.
  std::optional<disk::Description> whole_result(const std::string& content) const {
    auto found = whole_result(content, recipe_);
    if (const auto former = recipe_.former(); !found && former) found = whole_result(content, *former);
    return found;
  }

  std::optional<disk::Description> whole_result(const std::string& content, const Recipe& recipe) const {
    const std::string name = name_for(content, recipe);
    try {
      auto found = folder_.describe(name);
      if (found &&
          !(recipe.accepts(found->meta) && folder_.read(name, *found, [](int, uint64_t, uint64_t) {})))
        found.reset();
      return found;
    } catch (const Error&) {
      return std::nullopt;  // if the folder is at fault, writing will say so
    }
  }

  bool skips_results_;
  disk::Folder& folder_;
  Tally& tally_;
  Recipe recipe_;
  ObjectJob job_;
  BufferRules buffers_{job_.capacity, kKeptResultBytes,
                       [](UniqueFd buffer) { return std::make_shared<UniqueFd>(std::move(buffer)); }};
  OwnWorker worker_;
  std::string decoders_;
};

}  // namespace

std::unique_ptr<disk::Folder> open_disk(disk::FolderSettings settings) {
  struct stat status {};
  if (stat(settings.path.c_str(), &status) == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP)
    settings.group = status.st_gid;
  auto folder = std::make_unique<disk::Folder>(std::move(settings));
  folder->prepare();
  return folder;
}

void fill_disk(const Plan& plan, Sources sources, const Settings& settings, disk::Folder& folder,
               Tally& tally) {
  const uint32_t cores = WorkerPool(settings.workers).spare_cores(std::max<size_t>(sources.size(), 1) - 1);
  share_among_threads(sources, settings.workers.count,
                      [&] { return DiskFiller(plan, settings, cores, folder, tally); });
}

}  // namespace shmt::precompute
