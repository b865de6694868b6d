#include "features/video/painter.hpp"

#include <algorithm>

namespace shmt::video {

Painter::Painter(const Canvas& canvas)
    : canvas_(canvas),
      converter_(canvas.orientation, canvas.upright),
      resizer_(canvas.upright, canvas.size),
      band_(canvas.patches ? 3 * canvas.patches->band_height() * canvas.size.width : 0) {}

void Painter::paint(const AVFrame& frame, int64_t index) {
  const auto& slots = canvas_.slots;
  auto slot = std::ranges::lower_bound(slots, std::pair(index, int64_t{0}));
  if (slot == slots.end() || slot->first != index) return;
  const AVFrame& rgb = converter_.convert(frame);
  for (; slot != slots.end() && slot->first == index; ++slot)
    paint_slot({rgb.data[0], rgb.linesize[0]}, slot->second);
}

void Painter::paint_slot(RgbImage image, int64_t slot) {
  const Size size = canvas_.size;
  if (!canvas_.patches) {
    auto* pixels = reinterpret_cast<uint8_t*>(canvas_.pixels) + slot * 3 * size.pixels();
    if (canvas_.channels_last) return resizer_.resize_interleaved(image, pixels);
    return resizer_.resize_rows(image, 0, size.height, {pixels, size.pixels()});
  }
  // A band at a time, which is still in the cache when it is laid out.
  const int rows = canvas_.patches->band_height();
  const Planes band{band_.data(), rows * size.width};
  for (int top = 0; top < size.height; top += rows) {
    resizer_.resize_rows(image, top, top + rows, band);
    canvas_.patches->write_band(band, slot, top, canvas_.pixels);
  }
}

}  // namespace shmt::video
