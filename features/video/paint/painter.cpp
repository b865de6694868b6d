#include "features/video/paint/painter.hpp"

#include <utility>

#include "features/pixels/frames.hpp"
#include "features/pixels/sizing.hpp"

namespace shmt::video {

Painter::Painter(const Canvas& canvas) : canvas_(canvas), converter_(canvas.orientation, canvas.upright) {}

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
  const Fitting& fitting = canvas_.fitting;
  if (is_new_size) {
    exact_resizer_.emplace(size, fitting.resized, *canvas_.exact_filter, fitting.kept);
    check_interim_pixels(exact_resizer_->interim_pixels());
  }
  const Picture resized = with_black(exact_resizer_->resize(image), fitting);
  for (const auto& [frame, slot] : canvas_.slots_for(index)) place_resized(resized.view(), slot);
}

void Painter::place_resized(RgbImage image, int64_t slot) const {
  write_frame(image, canvas_.size, canvas_.channels_last, canvas_.pixels + slot * 3 * canvas_.size.pixels());
}

void Painter::paint_slot(RgbImage image, int64_t slot) {
  const Size size = canvas_.size;
  auto* pixels = reinterpret_cast<uint8_t*>(canvas_.pixels) + slot * 3 * size.pixels();
  if (canvas_.channels_last) return resizer_->resize_interleaved(image, pixels);
  resizer_->resize_planar(image, pixels);
}

}  // namespace shmt::video
