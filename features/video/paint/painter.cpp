#include "features/video/paint/painter.hpp"

#include <utility>

namespace shmt::video {

Painter::Painter(const Canvas& canvas)
    : canvas_(canvas),
      converter_(canvas.orientation, canvas.upright),
      band_(canvas.patches ? 3 * canvas.patches->band_height() * canvas.size.width : 0) {}

void Painter::paint(const AVFrame& frame, int64_t index) {
  if (canvas_.slots_for(index).empty()) return;
  const AVFrame& rgb = converter_.convert(frame);
  paint({rgb.data[0], rgb.linesize[0]}, canvas_.upright, index);
}

void Painter::paint(RgbImage image, Size size, int64_t index) {
  const bool is_new_size = std::exchange(from_, size) != size;
  if (!canvas_.exact_filter) {
    if (is_new_size) resizer_.emplace(size, canvas_.size);
    for (const auto& [frame, slot] : canvas_.slots_for(index)) paint_slot(image, slot);
    return;
  }
  if (is_new_size) exact_resizer_.emplace(size, canvas_.size, *canvas_.exact_filter);
  const Picture resized = exact_resizer_->resize(image);
  for (const auto& [frame, slot] : canvas_.slots_for(index)) place_resized(resized.view(), slot);
}

void Painter::place_resized(RgbImage image, int64_t slot) const {
  if (canvas_.patches) return canvas_.patches->write(image, slot, 1, canvas_.pixels);
  write_frame(image, canvas_.size, canvas_.channels_last, canvas_.pixels + slot * 3 * canvas_.size.pixels());
}

void Painter::paint_slot(RgbImage image, int64_t slot) {
  const Size size = canvas_.size;
  if (!canvas_.patches) {
    auto* pixels = reinterpret_cast<uint8_t*>(canvas_.pixels) + slot * 3 * size.pixels();
    if (canvas_.channels_last) return resizer_->resize_interleaved(image, pixels);
    return resizer_->resize_rows(image, 0, size.height, {pixels, size.pixels()});
  }
  // A band at a time, which is still in the cache when it is laid out.
  const int rows = canvas_.patches->band_height();
  const Planes band{band_.data(), rows * size.width};
  for (int top = 0; top < size.height; top += rows) {
    resizer_->resize_rows(image, top, top + rows, band);
    canvas_.patches->write_band(band, slot, top, canvas_.pixels);
  }
}

}  // namespace shmt::video
