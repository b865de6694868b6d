// With libdeflate, this is about twice as fast as libpng and libspng, which inflate through zlib.
// tests/fuzz/fuzz_png.cpp holds its results against libpng's.
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>

#include "features/image/png_filters.hpp"
#include "features/image/wide_samples.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt::image {
namespace {

// The pixels that one pass of an interlaced image holds.
struct Pass {
  int left, top, column_step, row_step;

  Size size_in(Size image) const {
    return {(image.height - top + row_step - 1) / row_step,
            (image.width - left + column_step - 1) / column_step};
  }
};
constexpr std::array<Pass, 7> kAdam7{
    {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}};

// How many bytes came out, or nothing if the stream is broken or `out` is too small.
std::optional<size_t> inflate_into(Bytes stream, std::span<uint8_t> out) {
  const Owned<libdeflate_decompressor, libdeflate_free_decompressor> inflater(
      libdeflate_alloc_decompressor());
  if (!inflater) throw std::bad_alloc();
  size_t used = 0, bytes = 0;
  const auto result = libdeflate_zlib_decompress_ex(inflater.get(), stream.data(), stream.size(), out.data(),
                                                    out.size(), &used, &bytes);
  return result == LIBDEFLATE_SUCCESS ? std::optional(bytes) : std::nullopt;
}

// How many bytes a stream gives that is cut short, which libdeflate does not tell. 0 for any other.
size_t inflate_cut_stream(Bytes stream, std::span<uint8_t> out) {
  z_stream state{};
  if (inflateInit(&state) != Z_OK) throw std::bad_alloc();
  const Owned<z_stream, inflateEnd> owner(&state);
  state.next_in = const_cast<uint8_t*>(stream.data());
  state.avail_in = static_cast<uInt>(stream.size());
  state.next_out = out.data();
  state.avail_out = static_cast<uInt>(out.size());
  const bool is_cut = inflate(&state, Z_SYNC_FLUSH) == Z_OK && state.avail_out > 0;
  return is_cut ? state.total_out : 0;
}

// ImageMagick's form: three lines, and then hexadecimal digits.
std::vector<uint8_t> bytes_of_raw_profile(std::string_view profile) {
  for (int line = 0; line < 3; ++line) profile.remove_prefix(profile.find('\n') + 1);
  std::string digits(profile);
  std::erase(digits, '\n');
  std::vector<uint8_t> bytes(digits.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) std::from_chars(&digits[2 * i], &digits[2 * i + 2], bytes[i], 16);
  return bytes;
}

class PngDecoder : public Decoder {
 public:
  PngDecoder(Bytes file, Background background) : Decoder("png"), background_(background) {
    constexpr size_t kSignatureBytes = 8, kFramingBytes = 12;
    layout_.palette.fill({0, 0, 0, 255});
    for (Bytes rest = file.subspan(kSignatureBytes); rest.size() >= 8;) {
      const size_t length = number_at(rest, 0, 4, true);
      const std::string_view type = as_text(rest.subspan(4, 4));
      if (type == "IEND") break;
      const Bytes content = rest.subspan(8, std::min(length, rest.size() - 8));
      // The pixels' own checksum is verified as they are inflated.
      const bool is_whole = type == "IDAT" || libdeflate_crc32(0, &rest[4], 4 + content.size()) ==
                                                  number_at(rest, 8 + length, 4, true);
      if (is_whole) read_chunk(type, content);
      if (!is_whole) note_corrupt(type);
      rest = rest.subspan(std::min(length + kFramingBytes, rest.size()));
    }
    if (about.size.pixels() == 0 || parts_.empty()) fail_damaged("it has no pixels");
    if (layout_.colours == SampleLayout::Colours::kPalette && !has_palette_)
      fail_damaged("it has no palette");
    layout_.describe(about);
  }

  void read(Picture& rows, int count) override {
    if (next_row_ == 0) inflate();
    for (int y = 0; y < count; ++y, ++next_row_) {
      if (whole_.size() == about.size) {
        std::copy_n(whole_.row(next_row_), 3 * about.size.width, rows.row(y));
      } else {
        layout_.to_rgb(unfilter_next(about.size.width, next_row_ == 0), about.size.width, background_,
                       rows.row(y));
      }
    }
  }

 private:
  void note_corrupt(std::string_view type) {
    const std::string sign = text("its {} chunk is corrupt", type);
    if (type == "IHDR" || type == "PLTE") fail_damaged(sign);
    if (type == "tRNS" || type == "eXIf") return note_loss(kAllRows, sign);
    note_oddity("a chunk is corrupt");
  }

  void read_chunk(std::string_view type, Bytes content) {
    if (type == "IHDR" && about.size.pixels() == 0) read_header(content);
    if (type == "IDAT") parts_.push_back(content);
    if (type == "acTL") about.is_animated = number_at(content, 0, 4, true) > 1;
    if (type == "eXIf") about.orientation.read_exif(content);
    if (type == "tEXt" || type == "zTXt" || type == "iTXt") read_text(type, as_text(content));
    if (type == "tRNS") read_transparency(content);
    if (type == "sBIT") significant_bits_ = static_cast<int>(number_at(content, 0, 1, true));
    if (type != "PLTE") return;
    has_palette_ = true;
    for (size_t i = 0; i < std::min<size_t>(content.size() / 3, 256); ++i)
      std::copy_n(&content[3 * i], 3, layout_.palette[i].begin());
  }

  void read_header(Bytes header) {
    enum : uint8_t { kGrey = 0, kRgb = 2, kPalette = 3, kGreyAlpha = 4, kRgba = 6 };
    if (header.size() < 13) fail_damaged("its header is too short");
    set_size(number_at(header, 4, 4, true), number_at(header, 0, 4, true));
    const int bits = header[8], type = header[9];
    const bool is_packed = (bits == 1 || bits == 2 || bits == 4) && (type == kGrey || type == kPalette);
    const bool has_samples = type == kGrey || type == kRgb || type == kGreyAlpha || type == kRgba;
    if (!(is_packed || (has_samples && (bits == 8 || bits == 16)) || (type == kPalette && bits == 8)) ||
        header[12] > 1)
      fail_damaged(text("its header gives colour type {} with {} bits", type, bits));
    const auto palette = layout_.palette;
    layout_ = SampleLayout::of_channels(type == kPalette ? 1 : (type & kRgb) + 1 + type / kGreyAlpha);
    if (type == kPalette) layout_.colours = SampleLayout::Colours::kPalette;
    layout_.bits = bits;
    layout_.palette = palette;
    is_interlaced_ = header[12] == 1;
  }

  void read_transparency(Bytes content) {
    const auto sample = [&](size_t index) {
      return number_at(content, 2 * (index % layout_.samples), 2, true);
    };
    if (layout_.colours == SampleLayout::Colours::kPalette) {
      for (size_t i = 0; i < std::min<size_t>(content.size(), 256); ++i) layout_.palette[i][3] = content[i];
    } else if (layout_.alpha == SampleLayout::Alpha::kNone) {
      layout_.transparent_colour = {sample(0), sample(1), sample(2)};
    }
  }

  void read_text(std::string_view type, std::string_view content) {
    const auto take_field = [&] {
      const std::string_view field = content.substr(0, content.find('\0'));
      content.remove_prefix(std::min(field.size() + 1, content.size()));
      return field;
    };
    const std::string_view keyword = take_field();
    const bool is_exif = keyword == "Raw profile type exif";
    if ((!is_exif && keyword != "XML:com.adobe.xmp") || content.size() < 2 || ++texts_ > 4) return;
    const bool is_compressed = type == "zTXt" || (type == "iTXt" && content[0] != 0);
    if (type == "zTXt") content.remove_prefix(1);
    if (type == "iTXt") {
      content.remove_prefix(2);
      take_field();  // the language, and the keyword in it
      take_field();
    }
    std::vector<uint8_t> inflated(is_compressed ? kMiB : 0);
    if (is_compressed) {
      inflated.resize(
          inflate_into({reinterpret_cast<const uint8_t*>(content.data()), content.size()}, inflated)
              .value_or(0));
      content = as_text(inflated);
    }
    if (is_exif) return about.orientation.read_exif(bytes_of_raw_profile(content));
    about.orientation.read_xmp(content);
  }

  void inflate() {
    constexpr size_t kSurplus = 64 * kKiB;  // some writers add a row
    const auto bytes_of = [&](Size size) {
      return size.width == 0 ? 0 : size.height * (1 + layout_.row_bytes(size.width));
    };
    size_t bytes = is_interlaced_ ? 0 : bytes_of(about.size), stream_bytes = 0;
    for (const Pass& pass : kAdam7) bytes += is_interlaced_ ? bytes_of(pass.size_in(about.size)) : 0;
    for (const Bytes part : parts_) stream_bytes += part.size();
    const PixelBuffer stream(stream_bytes);
    uint8_t* end = stream.data();
    for (const Bytes part : parts_) end = std::ranges::copy(part, end).out;

    filtered_ = PixelBuffer(bytes + kSurplus);
    const Bytes in(stream.data(), stream_bytes);
    const std::span out(filtered_.data(), bytes + kSurplus);
    const std::optional<size_t> whole = inflate_into(in, out);
    const size_t present = std::min(whole ? *whole : inflate_cut_stream(in, out), bytes);
    if (present == 0)
      fail_damaged(text("its pixels do not decompress, so all {} rows are lost", about.size.height));
    if (!whole || present < bytes)
      note_loss(about.size.height - static_cast<int64_t>(present * about.size.height / bytes), kEndsEarly);
    next_filtered_ = filtered_.data();
    filtered_end_ = filtered_.data() + present;
    zeros_.resize(layout_.row_bytes(about.size.width) + 8);
    if (is_interlaced_) {
      weave(kAdam7);
    } else if (layout_.is_deep_grey()) {
      weave(std::array{Pass{0, 0, 1, 1}});
    }
  }

  const uint8_t* unfilter_next(int width, bool is_first) {
    const size_t bytes = layout_.row_bytes(width);
    uint8_t* row = next_filtered_ + 1;
    if (row + bytes > filtered_end_) std::fill_n(next_filtered_, 1 + bytes, 0);
    if (!unfilter_row(row[-1], row, is_first ? zeros_.data() : row - 1 - bytes, bytes, layout_.row_bytes(1)))
      fail_damaged("a row has an unknown filter");
    next_filtered_ = row + bytes;
    return row;
  }

  void weave(std::span<const Pass> passes) {
    uint8_t* const start = next_filtered_;
    const auto for_each_row = [&](auto visit) {
      for (const Pass& pass : passes) {
        const Size size = pass.size_in(about.size);
        for (int y = 0; size.width > 0 && y < size.height; ++y) visit(pass, size.width, y);
      }
    };
    uint32_t greatest = 0;
    for_each_row([&](const Pass&, int width, int y) {
      const uint8_t* row = unfilter_next(width, y == 0);
      if (layout_.is_deep_grey()) greatest = std::max(greatest, layout_.greatest_in(row, width));
    });
    if (layout_.is_deep_grey()) layout_.use_bits(bits_in_use(greatest, declared_bits(greatest)), about);
    whole_ = Picture(about.size);
    const uint8_t* row = start + 1;
    for_each_row([&](const Pass& pass, int width, int y) {
      layout_.to_rgb(row, width, background_,
                     whole_.row(pass.top + y * pass.row_step) + ptrdiff_t{3} * pass.left,
                     size_t{3} * pass.column_step);
      row += 1 + layout_.row_bytes(width);
    });
  }

  // The standard has the significant bits at the top of a sample, but some programs leave them at the bottom.
  int declared_bits(uint32_t greatest) const {
    if (significant_bits_ < 1 || significant_bits_ >= 16) return 0;
    return greatest >> significant_bits_ == 0 ? significant_bits_ : 16;
  }

  Background background_;
  SampleLayout layout_;
  bool is_interlaced_ = false;
  bool has_palette_ = false;
  int texts_ = 0;
  int significant_bits_ = 0;
  std::vector<Bytes> parts_;  // of the compressed stream
  PixelBuffer filtered_;
  uint8_t* next_filtered_ = nullptr;
  const uint8_t* filtered_end_ = nullptr;
  std::vector<uint8_t> zeros_;  // the row above the first
  Picture whole_;               // of an interlaced image, or of deep grey
  int next_row_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_png(Bytes file, Background background) {
  return std::make_unique<PngDecoder>(file, background);
}

}  // namespace shmt::image
