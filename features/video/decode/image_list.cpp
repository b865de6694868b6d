// A list of images as a video.
#include <algorithm>
#include <utility>

#include "features/image/decoder.hpp"
#include "features/video/decode/job.hpp"
#include "features/video/paint/painter.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/packed_media.hpp"

namespace shmt::video {
namespace {

PackedImages header_of(int fd) {
  PackedImages header{.magic = {}};
  read_at(fd, std::as_writable_bytes(std::span(&header, 1)), 0);
  return header;
}

// Where each image starts, and then where the last one ends.
std::vector<uint64_t> image_bounds(int fd) {
  const uint64_t count = header_of(fd).count, end = file_size(fd);
  if (count == 0 || count > PackedImages::kMaxCount) fail(SHMT_BAD_MEDIA, "the list has {} images", count);
  std::vector<uint64_t> bounds(count + 1);
  read_at(fd, std::as_writable_bytes(std::span(bounds).subspan(1)), sizeof(PackedImages));
  bounds[0] = sizeof(PackedImages) + count * sizeof(uint64_t);
  for (size_t i = 1; i <= count; ++i) {
    if (bounds[i] > end || (bounds[i] += bounds[i - 1]) > end)
      fail(SHMT_BAD_MEDIA, "the list of images is cut short");
  }
  return bounds;
}

Sampling sample_list(VideoRecipe recipe, int64_t images, double rate) {
  if (!recipe.indices.empty()) return sample_frames(recipe, {images, rate});
  if (recipe.rules != VideoRules::kQwenUtilities) {
    recipe.fps = 0;
    recipe.thins_all_frames = false;
    return sample_frames(recipe, {images, rate});
  }
  // Qwen's utilities use the last of an odd number twice.
  recipe.fps = 2 * rate;
  Sampling sampling = sample_frames(recipe, {static_cast<int64_t>(round_up(images, kFramesPerPatch)), rate});
  for (int64_t& frame : sampling.frames) frame = std::min(frame, images - 1);
  return sampling;
}

}  // namespace

bool is_image_list(int fd) {
  const PackedMagic magic = header_of(fd).magic;
  return magic == PackedImages::kMagic || magic == PackedImages::kOnWhiteMagic;
}

Report paint_image_list(int fd, const VideoRecipe& recipe, Damaged damaged, Output& output) {
  constexpr double kDefaultRate = 2;
  if (recipe.track > 0)
    fail(SHMT_INVALID_ARGUMENT, "option track is {}, but a list of images has one", *recipe.track);
  const std::vector<uint64_t> bounds = image_bounds(fd);
  const int64_t images = std::ssize(bounds) - 1;
  const double rate = recipe.fps > 0 ? recipe.fps : kDefaultRate;
  Report report{.sampling = sample_list(recipe, images, rate), .counted = FrameClock(images, rate)};

  const Background background =
      header_of(fd).magic == PackedImages::kOnWhiteMagic ? Background::kWhite : Background::kNone;
  std::optional<Canvas> canvas;
  std::optional<Painter> painter;
  bool has_loss = false;
  for (int64_t index = 0; index < images; ++index) {
    if (canvas && canvas->slots_for(index).empty()) continue;
    try {
      image::ImageFile file(fd, bounds[index], bounds[index + 1] - bounds[index], background);
      file.decoder().cores = output.cores();
      if (!canvas)
        painter.emplace(
            canvas.emplace(recipe, report.sampling, file.about().upright(), Orientation(), output));
      const Picture picture = file.read_upright();
      file.judge_loss(damaged);
      if (painter) painter->paint(picture.view(), picture.size(), index);
      // The first flaw is told of, and so is the first loss.
      const bool is_first_loss = file.decoder().loss.rows > 0 && !std::exchange(has_loss, true);
      if (is_first_loss || (report.warnings.empty() && !file.about().warnings.empty()))
        report.warnings.push_back(text("image {} of the list: {}", index, file.about().warnings[0]));
    } catch (const Error& error) {
      if (error.status() != SHMT_BAD_MEDIA) throw;
      fail(SHMT_BAD_MEDIA, "image {} of the list: {}", index, error.what());
    }
  }
  return report;
}

}  // namespace shmt::video
