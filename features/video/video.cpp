#include "features/video/video.hpp"

#include <nlohmann/json.hpp>

#include "features/video/in_order.hpp"
#include "features/video/skipping.hpp"

namespace shmt {
namespace {

using video::Report;
using video::Source;
using video::Timeline;

std::string metadata(Report report, const Timeline& timeline) {
  if (report.orientation.rounded) {
    report.warnings.emplace_back("the video's rotation was rounded to the nearest quarter turn");
  }
  return nlohmann::json{{"fps", report.sampling.fps},
                        {"source_fps", timeline.rate},
                        {"source_frames", report.source_frames},
                        {"frame_indices", report.sampling.frames},
                        {"warnings", report.warnings}}
      .dump();
}

}  // namespace

std::string compute(int fd, const VideoRecipe& recipe, Output& output) {
  auto source = std::make_unique<Source>(fd);
  const Timeline timeline = scan(*source);
  const video::Job job{fd, recipe, timeline, output};
  std::optional<Report> report = decode_skipping(job, std::move(source));
  return metadata(report ? std::move(*report) : decode_in_order(job), timeline);
}

}  // namespace shmt
