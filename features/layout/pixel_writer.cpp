#include "features/layout/pixel_writer.hpp"

#include <algorithm>

#include "features/narrow.hpp"

namespace shmt {
namespace {

template <typename Convert>
auto levels_of(const Normalisation& rule, Convert convert) {
  PixelWriter::Levels<decltype(convert(0.0F))> table{};
  for (size_t channel = 0; channel < 3; ++channel) {
    for (int level = 0; level < 256; ++level)
      table[channel][level] =
          convert((static_cast<float>(level * rule.scale) - rule.mean[channel]) / rule.deviation[channel]);
  }
  return table;
}

// One channel of interleaved pixels.
template <typename T>
void write_run(const uint8_t* __restrict in, int count, const T* __restrict levels, T* __restrict out) {
#pragma GCC unroll 16
  for (ptrdiff_t x = 0; x < count; ++x) out[x] = levels[in[3 * x]];
}

template <typename T>
void write_planes(const PixelLayout& layout, const PixelWriter::Levels<T>& levels, const uint8_t* pixels,
                  int64_t first, int64_t end, T* out) {
  const auto [height, width] = layout.size;
  for (int64_t row = first; row < end; ++row, out += width) {
    const int64_t plane = row / height, channel = plane % 3;
    write_run(pixels + 3 * (plane / 3 * height + row % height) * width + channel, width,
              levels[channel].data(), out);
  }
}

// Where a patch starts in the first frame of its group, in pixels.
int64_t corner_of(const PixelLayout& layout, const PatchFormat& format, int64_t patch) {
  const bool is_by_rows = format.order == PatchOrder::kRows || format.order == PatchOrder::kRowsOfSquares;
  const int64_t merged = is_by_rows ? 1 : format.merged, block_side = merged * format.side,
                width = layout.size.width;
  const int64_t block = patch / (merged * merged), within = patch % (merged * merged);
  const int64_t blocks_across = width / block_side, blocks_down = layout.size.height / block_side;
  const int64_t group = block / blocks_across / blocks_down;
  const int64_t top = (block / blocks_across % blocks_down * merged + within / merged) * format.side;
  const int64_t left = (block % blocks_across * merged + within % merged) * format.side;
  return group * (layout.is_still ? 1 : format.frames) * layout.size.pixels() + top * width + left;
}

// `kSide` is 0 unless the side is known when compiling.
template <int kSide, typename T>
void write_patches(const PixelLayout& layout, const PatchFormat& format, const PixelWriter::Levels<T>& levels,
                   const uint8_t* pixels, int64_t first, int64_t end, T* out) {
  constexpr int kBytesAhead = 256;
  const int side = kSide != 0 ? kSide : format.side;
  const int64_t square = int64_t{side} * side, stride = int64_t{3} * layout.size.width;
  for (int64_t patch = first; patch < end; ++patch) {
    const uint8_t* corner = pixels + 3 * corner_of(layout, format, patch);
    // The CPU does not follow so many rows at once.
    for (int64_t frame = 0; frame < (layout.is_still ? 1 : format.frames); ++frame) {
      for (int64_t row = 0; row < side; ++row)
        __builtin_prefetch(corner + 3 * layout.size.pixels() * frame + row * stride + kBytesAhead);
    }
    for (int channel = 0; channel < 3; ++channel) {
      for (int frame = 0; frame < format.frames; ++frame, out += square) {
        if (frame > 0 && layout.is_still) {
          std::copy_n(out - square, square, out);
          continue;
        }
        const uint8_t* in = corner + 3 * layout.size.pixels() * frame + channel;
        for (int64_t row = 0; row < side; ++row)
          write_run(in + row * stride, side, levels[channel].data(), out + row * side);
      }
    }
  }
}

// For PatchOrder::kBlocksOfPixels.
template <typename T>
void write_interleaved_patches(const PixelLayout& layout, const PatchFormat& format,
                               const PixelWriter::Levels<T>& levels, const uint8_t* pixels, int64_t first,
                               int64_t end, T* out) {
  const int64_t frame_step = layout.is_still ? 0 : 3 * layout.size.pixels();
  for (int64_t patch = first; patch < end; ++patch) {
    const int64_t corner = corner_of(layout, format, patch);
    for (int64_t row = 0; row < format.side; ++row) {
      const uint8_t* in = pixels + 3 * (corner + row * layout.size.width);
      for (int column = 0; column < format.side; ++column, in += 3) {
        for (int channel = 0; channel < 3; ++channel) {
          for (int frame = 0; frame < format.frames; ++frame)
            *out++ = levels[channel][in[frame * frame_step + channel]];
        }
      }
    }
  }
}

}  // namespace

PixelWriter::PixelWriter(const PixelLayout& layout) : layout_(layout) {
  const Normalisation& rule = layout.normalisation;
  if (rule.dtype == SHMT_UINT8) {
    levels_ = levels_of(rule, [](float value) { return static_cast<uint8_t>(value); });
  } else if (rule.dtype == SHMT_FLOAT32) {
    levels_ = levels_of(rule, [](float value) { return value; });
  } else {
    levels_ = levels_of(rule, rule.dtype == SHMT_FLOAT16 ? to_float16 : to_bfloat16);
  }
}

uint64_t PixelWriter::unit_bytes() const {
  const std::optional<PatchFormat>& format = layout_.patches;
  const int64_t elements =
      format ? int64_t{3} * format->frames * format->side * format->side : layout_.size.width;
  return elements * dtype_size(layout_.normalisation.dtype);
}

int64_t PixelWriter::units() const {
  const std::optional<PatchFormat>& format = layout_.patches;
  if (!format) return layout_.frames * 3 * layout_.size.height;
  const int64_t groups = layout_.is_still ? layout_.frames : layout_.frames / format->frames;
  return groups * (layout_.size.height / format->side) * (layout_.size.width / format->side);
}

void PixelWriter::write(const uint8_t* pixels, int64_t first, int64_t end, std::byte* out) const {
  const auto write_all = [&]<typename T>(const Levels<T>& levels) {
    auto* elements = reinterpret_cast<T*>(out);
    if (!layout_.patches) return write_planes(layout_, levels, pixels, first, end, elements);
    const PatchFormat& format = *layout_.patches;
    if (format.order == PatchOrder::kBlocksOfPixels)
      return write_interleaved_patches(layout_, format, levels, pixels, first, end, elements);
    if (format.side == 14) return write_patches<14>(layout_, format, levels, pixels, first, end, elements);
    if (format.side == 16) return write_patches<16>(layout_, format, levels, pixels, first, end, elements);
    write_patches<0>(layout_, format, levels, pixels, first, end, elements);
  };
  std::visit(write_all, levels_);
}

}  // namespace shmt
