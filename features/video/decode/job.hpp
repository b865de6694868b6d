// The ways to get a video's frames: what they start from, and what they report.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "features/output.hpp"
#include "features/recipe/damage.hpp"
#include "features/video/sampling/sampling.hpp"
#include "features/video/scan/orientation.hpp"
#include "features/video/scan/timeline.hpp"

namespace shmt::video {

struct Job {
  int fd;
  const VideoRecipe& recipe;
  const Timeline& timeline;
  Output& output;
  Damaged damaged;
};

// What a probe learns by decoding.
struct Survey {
  Size upright;                       // of the first frame, once turned
  std::optional<FrameClock> counted;  // unless the timeline's clock is right
  std::vector<std::string> warnings;
  AVPixelFormat pixel_format = AV_PIX_FMT_NONE;  // of the first frame
};

struct Report {
  Sampling sampling;
  std::optional<FrameClock> counted;  // unless the timeline's clock is right
  Orientation orientation;
  std::vector<std::string> warnings;
};

// Decodes every packet from front to back, and numbers the frames as they come out. This defines the result,
// and works for any stream. Throws BadMedia if no frame decodes, or for damage that the job refuses.
Report decode_in_order(const Job& job);

// The same pass, with nothing painted and no damage refused.
Survey survey_in_order(int fd, const Timeline& timeline);

// Decodes only what the sampled frames depend on, keyframe intervals side by side. Gives nullopt if the
// timeline is not trusted, or if the stream turns out to contradict it.
std::optional<Report> decode_skipping(const Job& job, std::unique_ptr<Source> source);

// Decodes one frame, and gives nullopt as above. In both, `source` may be null.
std::optional<Survey> survey_first_frame(int fd, const Timeline& timeline, std::unique_ptr<Source> source);

bool is_image_list(int fd);
// The images are taken to follow each other at the recipe's rate, so all are used unless it limits their
// number. The report has their clock.
Report paint_image_list(int fd, const VideoRecipe& recipe, Damaged damaged, Output& output);

// These too give the clock.
bool is_animated_webp(int fd);
Survey survey_animated_webp(int fd, std::optional<int> track);
Report paint_animated_webp(int fd, const VideoRecipe& recipe, Damaged damaged, Output& output);

}  // namespace shmt::video
