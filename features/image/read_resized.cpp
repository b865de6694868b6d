#include "features/image/read_resized.hpp"

#include <algorithm>

#include "features/pixels/exact_resizer.hpp"
#include "features/pixels/frames.hpp"
#include "features/pixels/sizing.hpp"

namespace shmt::image {
namespace {

// One resize, which takes the image a strip at a time.
class StripResizer {
 public:
  StripResizer(const Resize& resize, Size image)
      : resize_(resize), crop_(resize.crop.value_or(Window{0, 0, image})) {
    const bool is_copy =
        resize.packed != nullptr && resize.to == crop_.size && resize.window.size == resize.to;
    if (!is_copy) resizer_.emplace(crop_.size, resize.to, resize.resampling, resize.window);
  }

  int64_t interim_pixels() const { return resizer_ ? resizer_->interim_pixels() : 0; }

  void add_rows(RgbImage strip, int top, int count) {
    const int begin = std::max(top, crop_.top), end = std::min(top + count, crop_.top + crop_.size.height);
    if (begin >= end) return;
    const RgbImage rows = strip.from(begin - top, crop_.left);
    if (resizer_) return resizer_->add_rows(rows, begin - crop_.top, end - begin);
    const int width = crop_.size.width;
    write_frame(rows, {end - begin, width}, true, resize_.packed + int64_t{3} * width * (begin - crop_.top));
  }

  Picture finish() {
    if (!resizer_) return {};
    Picture result = resizer_->finish();
    if (resize_.packed == nullptr) return result;
    write_frame(result.view(), result.size(), true, resize_.packed);
    return {};
  }

 private:
  Resize resize_;
  Window crop_;
  std::optional<ExactResizer> resizer_;
};

bool is_whole_image(const Resize& resize, Size size) {
  return resize.to == size && resize.window.size == size && !resize.crop && resize.packed == nullptr;
}

}  // namespace

std::vector<Picture> read_resized(ImageFile& file, const std::vector<Resize>& wanted) {
  constexpr int kStripRows = 16;
  const Size size = file.about().upright();
  std::vector<Picture> results;
  if (wanted.size() == 1 && is_whole_image(wanted[0], size)) {
    results.push_back(file.read_upright());
    return results;
  }
  std::vector<StripResizer> resizers;
  resizers.reserve(wanted.size());
  int64_t interim_pixels = 0;
  for (const Resize& resize : wanted) {
    interim_pixels += resizers.emplace_back(resize, size).interim_pixels();
    check_interim_pixels(interim_pixels, wanted.size());
  }
  const bool is_upright = file.about().orientation.turn().is_upright();
  Picture rows = is_upright ? Picture({kStripRows, size.width}) : file.read_upright();
  for (int top = 0; top < size.height; top += rows.size().height) {
    const int count = std::min(rows.size().height, size.height - top);
    if (is_upright) file.decoder().read(rows, count);
    for (StripResizer& resizer : resizers) resizer.add_rows(rows.view(), top, count);
  }
  results.reserve(resizers.size());
  for (StripResizer& resizer : resizers) results.push_back(resizer.finish());
  return results;
}

}  // namespace shmt::image
