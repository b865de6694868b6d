#include "daemon/media/video/video.hpp"

#include <nlohmann/json.hpp>

#include "daemon/media/video/in_order.hpp"
#include "daemon/media/video/skipping.hpp"

namespace shmt {
namespace {

using video::Report;
using video::Scan;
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

// From the cheapest way to the surest: skip by the container's table, skip by what the packets say, decode
// all.
std::string compute_video(int fd, const VideoRecipe& recipe, Output& output) {
  auto source = std::make_unique<Source>(fd);
  const Scan depth = source->has_packet_table() ? Scan::kTable : Scan::kPayload;
  Timeline timeline = scan(*source, depth);
  const video::Job job{fd, recipe, timeline, output};

  std::optional<Report> report;
  if (timeline.trusted) report = decode_skipping(job, std::move(source));
  if (!report && depth == Scan::kTable) {
    const size_t claimed_entries = timeline.entries.size();
    source = std::make_unique<Source>(fd);
    timeline = scan(*source, Scan::kPayload);
    if (timeline.trusted && timeline.entries.size() != claimed_entries)
      report = decode_skipping(job, std::move(source));
  }
  source.reset();
  return metadata(report ? std::move(*report) : decode_in_order(job), timeline);
}

}  // namespace shmt
