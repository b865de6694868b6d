// An icon's largest picture: a PNG, or a BMP without its first header and with a mask below it.
#include <algorithm>
#include <bit>

#include "features/image/samples.hpp"

namespace shmt::image {
namespace {

constexpr size_t kIconHeaderBytes = 6, kIconEntryBytes = 16;

// Of equally large ones, Pillow takes the first with the fewest colours.
Bytes chosen_entry(Bytes file) {
  Bytes best;
  std::pair<uint32_t, int64_t> best_rank;
  for (size_t i = 0, count = number_at(file, 4, 2, false); i < count; ++i) {
    const size_t at = kIconHeaderBytes + i * kIconEntryBytes;
    if (at + kIconEntryBytes > file.size()) return {};
    const Bytes entry = file.subspan(at, kIconEntryBytes);
    const auto side = [&](size_t index) { return entry[index] == 0 ? 256U : entry[index]; };
    int64_t bits = number_at(entry, 6, 2, false);
    if (bits == 0) bits = entry[2] > 1 ? std::bit_width(entry[2] - 1U) : 256;
    if (const std::pair rank(side(0) * side(1), -bits); best.empty() || rank > best_rank) {
      best = entry;
      best_rank = rank;
    }
  }
  return best;
}

class IconBitmap : public WholeDecoder {
 public:
  IconBitmap(Bytes stored, bool has_own_alpha, Background background)
      : WholeDecoder("ico", background), stored_(stored), has_own_alpha_(has_own_alpha) {
    constexpr uint32_t kLeastHeaderBytes = 40, kBitFields = 3;
    if (field(0, 4) < kLeastHeaderBytes) fail_damaged("its picture has no header");
    set_size(field(8, 4) / 2, field(4, 4));
    const uint64_t bits = field(14, 2), entries = field(32, 4) == 0 && bits <= 8 ? 1U << bits : field(32, 4);
    has_own_alpha_ = has_own_alpha_ && bits == 32;
    const bool has_masks = field(16, 4) == kBitFields && field(0, 4) == kLeastHeaderBytes;
    start_ = field(0, 4) + 4 * entries + (has_masks ? 12 : 0);
    const uint64_t bytes = start_ + (stride(bits) + (has_own_alpha_ ? 0 : stride(1))) * about.size.height;
    if (stored.size() < bytes) fail_damaged(text("its picture has {} of its {} bytes", stored.size(), bytes));
    layout_ = SampleLayout::of_channels(4);
    layout_.describe(about);
  }

 private:
  uint32_t field(size_t offset, size_t bytes) const { return number_at(stored_, offset, bytes, false); }
  uint64_t stride(uint64_t bits) const { return (about.size.width * bits + 31) / 32 * 4; }

  Picture read_colours() {
    constexpr size_t kFirstHeaderBytes = 14;
    std::vector<uint8_t> bmp(kFirstHeaderBytes + stored_.size());
    std::ranges::copy(stored_, std::copy_n("BM", 2, bmp.begin()) + kFirstHeaderBytes - 2);
    const auto set_field = [&](size_t offset, uint64_t value) {
      for (size_t i = 0; i < 4; ++i) bmp[offset + i] = static_cast<uint8_t>(value >> 8 * i);
    };
    set_field(2, bmp.size());
    set_field(10, kFirstHeaderBytes + start_);
    set_field(kFirstHeaderBytes + 8, about.size.height);
    const std::unique_ptr<Decoder> decoder = open_bmp(bmp, Background::kNone);
    Picture colours(about.size);
    decoder->read(colours, about.size.height);
    loss = decoder->loss;
    return colours;
  }

  Rows decode() override {
    const Picture colours = read_colours();
    const size_t width = about.size.width, height = about.size.height;
    pixels_.reserve(width * height);
    for (size_t y = 0; y < height; ++y) {
      const uint8_t* rgb = colours.row(static_cast<int>(y));
      for (size_t x = 0; x < width; ++x, rgb += 3) {
        uint8_t alpha = 255;
        if (has_own_alpha_) {
          alpha = stored_[start_ + 4 * ((height - 1 - y) * width + x) + 3];
        } else if ((stored_[stored_.size() - (y + 1) * stride(1) + x / 8] >> (7 - x % 8) & 1) != 0) {
          alpha = 0;
        }
        pixels_.push_back({rgb[0], rgb[1], rgb[2], alpha});
      }
    }
    return {pixels_[0].data(), 4 * width};
  }

  Bytes stored_;
  bool has_own_alpha_;
  uint64_t start_ = 0;  // of the rows
  std::vector<SampleLayout::Rgba> pixels_;
};

}  // namespace

// Its first four bytes also start an MP4 whose first box has 256 bytes.
bool is_ico(Bytes start) {
  return number_at(start, 0, 4, true) == 0x100 && number_at(start, 4, 2, false) > 0 &&
         as_text(start).substr(4, 4) != "ftyp";
}

std::unique_ptr<Decoder> open_ico(Bytes file, Background background) {
  const Bytes entry = chosen_entry(file);
  const size_t bytes = number_at(entry, 8, 4, false), offset = number_at(entry, 12, 4, false);
  if (entry.empty() || offset >= file.size())
    fail(SHMT_BAD_MEDIA, "the ico image is damaged or cut short: it ends before its largest picture");
  const Bytes stored = file.subspan(offset);
  if (!as_text(stored).starts_with("\x89PNG\r\n\x1a\n")) {
    return std::make_unique<IconBitmap>(stored.first(std::min(bytes, stored.size())),
                                        number_at(entry, 6, 2, false) == 32, background);
  }
  std::unique_ptr<Decoder> png = open_png(stored, background);
  png->about.format = "ico";
  return png;
}

}  // namespace shmt::image
