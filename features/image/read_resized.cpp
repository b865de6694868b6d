#include "features/image/read_resized.hpp"

#include <algorithm>
#include <deque>

#include "features/pixels/exact_resizer.hpp"
#include "features/pixels/sizing.hpp"

namespace shmt::image {
namespace {

// Where a part of the upright image is before the turn.
Window as_stored(Window part, Size upright, Orientation turn) {
  if (turn.mirror_columns) part.left = upright.width - part.left - part.size.width;
  if (turn.mirror_rows) part.top = upright.height - part.top - part.size.height;
  return turn.transpose ? Window{part.left, part.top, turn.apply(part.size)} : part;
}

// One resize, which takes the image as it is stored, a strip at a time.
struct StripResizer {
  StripResizer(const Resize& resize, Window part, Size upright, Orientation turn)
      : crop(as_stored(part, upright, turn)),
        resizer(part.size, resize.to, resize.resampling, resize.window, turn) {}

  void add_rows(RgbImage strip, int top, int count) {
    resizer.add_rows(strip.from(0, crop.left), top - crop.top, count);
  }

  Window crop;
  ExactResizer resizer;
};

}  // namespace

std::vector<Picture> read_resized(ImageFile& file, const std::vector<Resize>& wanted, bool turns) {
  const Orientation turn = turns ? file.about().orientation.turn() : Orientation{};
  const Size stored = file.about().size, upright = turn.apply(stored);
  std::deque<StripResizer> resizers;
  int64_t interim_pixels = 0;
  for (const Resize& resize : wanted) {
    resizers.emplace_back(resize, resize.crop.value_or(Window{0, 0, upright}), upright, turn);
    interim_pixels += resizers.back().resizer.interim_pixels();
    check_interim_pixels(interim_pixels, wanted.size());
  }
  for (size_t i = 0; i < wanted.size(); ++i) resizers[i].resizer.start(wanted[i].packed);
  Picture strip({kStripRows, stored.width});
  for (int top = 0; top < stored.height; top += kStripRows) {
    const int count = std::min(kStripRows, stored.height - top);
    file.decoder().read(strip, count);
    for (StripResizer& each : resizers) each.add_rows(strip.view(), top, count);
  }
  std::vector<Picture> results;
  results.reserve(resizers.size());
  for (StripResizer& each : resizers) results.push_back(each.resizer.finish());
  return results;
}

}  // namespace shmt::image
