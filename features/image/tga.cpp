#include <algorithm>

#include "features/image/samples.hpp"

namespace shmt::image {
namespace {

struct TgaHeader {
  static constexpr size_t kBytes = 18;
  enum Kind : uint8_t { kIndices = 1, kColours = 2, kGrey = 3 };

  explicit TgaHeader(Bytes file)
      : id_bytes(number_at(file, 0, 1, false)),
        palettes(number_at(file, 1, 1, false)),
        kind(number_at(file, 2, 1, false) & ~8U),
        is_run_length((number_at(file, 2, 1, false) & 8) != 0),
        first_entry(number_at(file, 3, 2, false)),
        entries(palettes * number_at(file, 5, 2, false)),
        entry_bits(number_at(file, 7, 1, false)),
        width(number_at(file, 12, 2, false)),
        height(number_at(file, 14, 2, false)),
        bits(number_at(file, 16, 1, false)),
        flags(number_at(file, 17, 1, false)) {}

  static bool is_of_a_colour(uint32_t bits) { return bits == 16 || bits == 24 || bits == 32; }

  bool is_possible() const {
    if (palettes > 1 || (palettes == 1 && !is_of_a_colour(entry_bits))) return false;
    if (width == 0 || height == 0 || flags >= 64) return false;
    if (kind == kIndices) return entries > 0 && bits == 8;
    if (kind == kGrey) return bits == 8 || bits == 16 || (bits == 1 && !is_run_length);
    return kind == kColours && is_of_a_colour(bits);
  }

  uint32_t id_bytes, palettes, kind;
  bool is_run_length;
  uint32_t first_entry, entries, entry_bits, width, height, bits, flags;
};

// In 16 bits, the highest makes a pixel transparent.
SampleLayout::Rgba tga_colour(const uint8_t* stored, uint32_t bits) {
  if (bits > 16) return {stored[2], stored[1], stored[0], bits == 32 ? stored[3] : uint8_t{255}};
  const uint32_t word = stored[0] | stored[1] << 8;
  const auto level = [&](int shift) { return static_cast<uint8_t>((word >> shift & 31) * 255 / 31); };
  return {level(10), level(5), level(0), static_cast<uint8_t>(word >> 15 != 0 ? 0 : 255)};
}

class TgaDecoder : public Decoder {
 public:
  TgaDecoder(Bytes file, Background background) : Decoder("tga"), header_(file), background_(background) {
    set_size(header_.height, header_.width);
    const size_t palette = TgaHeader::kBytes + header_.id_bytes, entry_bytes = header_.entry_bits / 8;
    const size_t start = palette + header_.entries * entry_bytes;
    if (file.size() <= start) fail_damaged("it ends before its first row");
    data_ = file.subspan(start);
    if (header_.kind == TgaHeader::kColours) {
      const bool has_alpha = header_.bits != 24 && !disowns_alpha(file);
      layout_ = {.samples = 4,
                 .alpha = has_alpha ? SampleLayout::Alpha::kStraight : SampleLayout::Alpha::kNone};
    } else if (header_.kind == TgaHeader::kGrey) {
      layout_ = SampleLayout::of_channels(header_.bits == 16 ? 2 : 1);
      if (header_.bits == 1) layout_.bits = 1;
    } else {
      layout_ = {.colours = Colours::kPalette, .samples = 1};
      layout_.palette.fill({0, 0, 0, 255});
      for (size_t i = 0; i < header_.entries && header_.first_entry + i < layout_.palette.size(); ++i)
        layout_.palette[header_.first_entry + i] =
            tga_colour(&file[palette + i * entry_bytes], header_.entry_bits);
    }
    layout_.describe(about);
  }

  void read(Picture& rows, int count) override {
    constexpr uint32_t kFromTheRight = 16, kFromTheTop = 32;
    if (next_row_ == 0) complete_rows();
    const size_t width = header_.width;
    std::vector<SampleLayout::Rgba> colours(header_.kind == TgaHeader::kColours ? width : 0);
    for (int y = 0; y < count; ++y, ++next_row_) {
      const size_t number = (header_.flags & kFromTheTop) != 0 ? next_row_ : header_.height - 1 - next_row_;
      const uint8_t* row = &data_[number * stride()];
      for (size_t x = 0; x < colours.size(); ++x)
        colours[x] = tga_colour(row + x * header_.bits / 8, header_.bits);
      uint8_t* rgb = rows.row(y);
      layout_.to_rgb(colours.empty() ? row : colours[0].data(), about.size.width, background_, rgb);
      for (size_t x = 0; (header_.flags & kFromTheRight) != 0 && x < width / 2; ++x)
        std::swap_ranges(rgb + 3 * x, rgb + 3 * x + 3, rgb + 3 * (width - 1 - x));
    }
  }

 private:
  // The second version's extension area can say that what lies beside the colours means nothing.
  static bool disowns_alpha(Bytes file) {
    constexpr size_t kFooterBytes = 26, kAlphaKind = 494;
    constexpr std::string_view kFooterEnd("TRUEVISION-XFILE.\0", 18);
    if (file.size() < kFooterBytes || !as_text(file).ends_with(kFooterEnd)) return false;
    const size_t extension = number_at(file, file.size() - kFooterBytes, 4, false);
    return extension > 0 && extension + kAlphaKind < file.size() && file[extension + kAlphaKind] == 0;
  }

  size_t stride() const { return (size_t{header_.width} * header_.bits + 7) / 8; }

  void expand_runs(size_t wanted) {
    const size_t pixel = header_.bits / 8;
    for (Bytes rest = data_; !rest.empty() && expanded_.size() < wanted;) {
      const size_t count = (rest[0] & 127) + 1, repeats = rest[0] >= 128 ? count : 1;
      const size_t bytes = pixel * count / repeats;
      if (rest.size() <= bytes) return;
      const Bytes run = rest.subspan(1, bytes);
      for (size_t i = 0; i < repeats; ++i) expanded_.insert(expanded_.end(), run.begin(), run.end());
      rest = rest.subspan(1 + bytes);
    }
  }

  void complete_rows() {
    const size_t wanted = stride() * header_.height;
    if (!header_.is_run_length && data_.size() >= wanted) return;
    if (header_.is_run_length) {
      expand_runs(wanted);
    } else {
      expanded_.assign(data_.begin(), data_.end());
    }
    const auto present = static_cast<int64_t>(expanded_.size() / stride());
    if (present == 0) fail_damaged(text("none of its {} rows can be read", header_.height));
    if (present < header_.height) note_loss(header_.height - present, kEndsEarly);
    expanded_.resize(wanted);
    data_ = expanded_;
  }

  TgaHeader header_;
  Background background_;
  SampleLayout layout_;
  Bytes data_;
  std::vector<uint8_t> expanded_;
  size_t next_row_ = 0;
};

}  // namespace

bool is_tga(Bytes start) { return TgaHeader(start).is_possible(); }

std::unique_ptr<Decoder> open_tga(Bytes file, Background background) {
  return std::make_unique<TgaDecoder>(file, background);
}

}  // namespace shmt::image
