#include "features/layout/finished_result.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"

namespace shmt {

FinishedResult::FinishedResult(std::vector<TensorSpec> handed)
    : tensors_(std::move(handed)),
      handed_layout_(lay_out(tensors_, Kind::kTensors)),
      layout_(handed_layout_) {}

FinishedResult::FinishedResult(const Recipe& recipe, std::vector<TensorSpec> handed)
    : FinishedResult(std::move(handed)) {
  if (const std::optional<PixelLayout> layout = layout_of(recipe, tensors_)) {
    const PixelWriter& writer = pixels_.emplace(*layout);
    tensors_[0].dtype = layout->normalisation.dtype;
    tensors_[0].shape = layout->shape;
    if (tensors_[0].nbytes() != writer.units() * writer.unit_bytes())
      fail(SHMT_INVALID_ARGUMENT, "its pixels do not fill their tensor");
    if (layout->mask) tensors_.push_back(*layout->mask);
    layout_ = lay_out(tensors_, Kind::kTensors);
  }
}

std::vector<FinishedResult::Piece> FinishedResult::pieces_of(size_t tensor, uint64_t bytes) const {
  const uint64_t unit = pixels_ && tensor == 0 ? pixels_->unit_bytes() : dtype_size(tensors_[tensor].dtype);
  const uint64_t step = std::max<uint64_t>(bytes / unit, 1) * unit, end = tensors_[tensor].nbytes();
  std::vector<Piece> pieces;
  for (uint64_t offset = 0; offset < end; offset += step)
    pieces.push_back({tensor, offset, std::min(step, end - offset)});
  return pieces;
}

void FinishedResult::write(const Piece& piece, HandedTensors handed, std::byte* out) const {
  if (pixels_ && piece.tensor == 0) {
    const uint64_t unit = pixels_->unit_bytes();
    pixels_->write(reinterpret_cast<const uint8_t*>(handed[0]), static_cast<int64_t>(piece.offset / unit),
                   static_cast<int64_t>((piece.offset + piece.bytes) / unit), out);
  } else if (piece.tensor < handed.size()) {
    std::copy_n(handed[piece.tensor] + piece.offset, piece.bytes, out);
  } else {
    std::fill_n(reinterpret_cast<int64_t*>(out), piece.bytes / sizeof(int64_t), 1);
  }
}

HandedBuffer::HandedBuffer(const FinishedResult& result, int buffer)
    // Whole huge pages, as the worker has them, cost one fault each.
    : mapping_(buffer, Access::kRead, 0,
               round_up(std::max<uint64_t>(result.handed_layout().bytes, 1), kHugePage)) {
  for (const uint64_t offset : result.handed_layout().offsets) tensors_.push_back(mapping_.data() + offset);
}

}  // namespace shmt
