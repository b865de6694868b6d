// A video's way to tensors, by folder. Each builds on those before it:
//   headers/   what a packet's first bytes say about its picture
//   scan/      the stream's packets and the time of each frame, found without decoding
//   sampling/  which frames to take, and at which size
//   paint/     from a decoded frame to its place in the result
//   decode/    the ways to get those frames: skipping what is not needed, in order, or from images
#include <nlohmann/json.hpp>

#include "features/compute.hpp"
#include "features/video/decode/job.hpp"
#include "features/video/paint/model_tensors.hpp"
#include "libshm/format/limits.hpp"

namespace shmt {
namespace {

using video::Report;
using video::Source;
using video::Timeline;

std::string metadata(Report report, const video::FrameClock& scanned) {
  if (report.orientation.rounded) {
    report.warnings.emplace_back("the video's rotation was rounded to the nearest quarter turn");
  }
  const video::FrameClock& clock = report.counted ? *report.counted : scanned;
  std::vector<double> times(report.sampling.frames.size());
  std::ranges::transform(report.sampling.frames, times.begin(),
                         [&](int64_t frame) { return rounded_seconds(clock.time_of(frame)); });
  nlohmann::json meta{{"fps", report.sampling.fps},
                      {"capped", report.sampling.capped},
                      {"source_fps", clock.rate()},
                      {"source_frames", clock.frames()},
                      {"frame_indices", report.sampling.frames},
                      {"frame_times", times},
                      {"warnings", report.warnings}};
  if (std::string whole = meta.dump(); whole.size() <= kMaxMetaBytes) return whole;
  meta.erase("frame_times");
  meta["warnings"].push_back("frame_times is left out: the metadata has no room for so many");
  return meta.dump();
}

// Passes requests on, and keeps what the last one gave.
struct NotedOutput : Output {
  explicit NotedOutput(Output& wrapped) : output(wrapped) {}

  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& wanted) override {
    tensors = wanted;
    buffers = output.allocate(wanted);
    return buffers;
  }
  int cores() const override { return output.cores(); }

  Output& output;
  std::vector<TensorSpec> tensors;
  std::vector<std::byte*> buffers;
};

std::string paint_frames(const MediaFile& file, const VideoRecipe& recipe, Output& output) {
  if (video::is_image_list(file.fd))
    return metadata(video::paint_image_list(file.fd, recipe, file.damaged, output), {});
  if (video::is_animated_webp(file.fd))
    return metadata(video::paint_animated_webp(file.fd, recipe, file.damaged, output), {});
  std::unique_ptr<Source> source;
  std::shared_ptr<const Timeline> timeline = file.scan;
  if (!timeline || timeline->track != recipe.track) {
    source = std::make_unique<Source>(file.fd, recipe.track);
    timeline = std::make_shared<Timeline>(scan(*source));
  }
  const video::Job job{file.fd, recipe, *timeline, output, file.damaged};
  std::optional<Report> report = decode_skipping(job, std::move(source));
  return metadata(report ? std::move(*report) : decode_in_order(job), timeline->clock);
}

}  // namespace

std::string compute(const MediaFile& file, const VideoRecipe& recipe, Output& output) {
  NotedOutput noted(output);
  std::string meta = paint_frames(file, recipe, noted);
  if (recipe.normalisation && recipe.extras == VideoExtras::kMaskOfChanges)
    video::mask_unchanged_tokens(recipe.patches, noted.tensors.front(), noted.buffers);
  return meta;
}

}  // namespace shmt
