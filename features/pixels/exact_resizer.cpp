#include "features/pixels/exact_resizer.hpp"

#include <algorithm>
#include <utility>

namespace shmt {

ExactResizer::ExactResizer(Size from, Size to, Resampling resampling, Window window, Orientation turn)
    : turn_(turn), input_(turn.apply(from)), size_(turn.apply(window.size)) {
  bool starts_with_height = resampling.starts_with_height(from, to);
  interim_pixels_ = int64_t{from.height} * (starts_with_height ? from.width : window.size.width);
  ExactFilter across(resampling, from.width, to.width, window.left, window.size.width);
  ExactFilter down(resampling, from.height, to.height, window.top, window.size.height);
  if (turn.mirror_columns) across.mirror(from.width);
  if (turn.mirror_rows) down.mirror(from.height);
  if (turn.transpose) {
    std::swap(across, down);
    starts_with_height = !starts_with_height;
  }
  needed_ = {down.first.front(),
             across.first.front(),
             {down.end_of_inputs(input_.height) - down.first.front(),
              across.end_of_inputs(input_.width) - across.first.front()}};
  for (int& first : across.first) first -= needed_.left;
  for (int& first : down.first) first -= needed_.top;

  // From the last step to the first.
  first_step_ = [this](RgbImage rows, int count) { put_rows(rows, count); };
  const auto prepend_height_pass = [&](int width) {
    if (!down.is_identity)
      first_step_ = std::ref(height_pass_.emplace(down, needed_.size.height, width, first_step_));
  };
  if (!starts_with_height) prepend_height_pass(size_.width);
  if (!across.is_identity)
    first_step_ = std::ref(width_pass_.emplace(across, needed_.size.width, first_step_));
  if (starts_with_height) prepend_height_pass(needed_.size.width);
}

void ExactResizer::start(std::byte* packed) {
  packed_ = packed;
  rows_put_ = 0;
  if (packed == nullptr || !turn_.is_upright()) result_ = Picture(size_);
  if (height_pass_) height_pass_->start();
}

void ExactResizer::add_rows(RgbImage rows, int top, int count) {
  const int end = std::min(top + count, needed_.top + needed_.size.height);
  for (int y = std::max(top, needed_.top); y < end; y += kStripRows)
    first_step_(rows.from(y - top, needed_.left), std::min(kStripRows, end - y));
}

void ExactResizer::put_rows(RgbImage rows, int count) {
  const size_t bytes = size_t{3} * size_.width;
  const bool is_final = packed_ != nullptr && turn_.is_upright();
  for (int y = 0; y < count; ++y, ++rows_put_) {
    uint8_t* row =
        is_final ? reinterpret_cast<uint8_t*>(packed_) + rows_put_ * bytes : result_.row(rows_put_);
    std::copy_n(rows.from(y).data, bytes, row);
  }
}

Picture ExactResizer::finish() {
  Picture stored = std::exchange(result_, {});
  if (turn_.is_upright()) return stored;
  const Size size = turn_.apply(size_);
  Picture upright = packed_ == nullptr ? Picture(size) : Picture();
  reorient_plane(stored.row(0), stored.stride(),
                 packed_ == nullptr ? upright.row(0) : reinterpret_cast<uint8_t*>(packed_),
                 packed_ == nullptr ? upright.stride() : ptrdiff_t{3} * size.width, size, 3, turn_);
  return upright;
}

}  // namespace shmt
