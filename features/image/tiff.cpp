#include <tiffio.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <utility>

#include "features/image/wide_samples.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/owned.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::image {
namespace {

// libtiff has one error handler for the whole process.
thread_local std::string first_tiff_message;

void note_tiff_message(const char*, const char* pattern, va_list arguments) {
  std::array<char, 200> line{};
  std::vsnprintf(line.data(), line.size(), pattern, arguments);
  if (first_tiff_message.empty()) first_tiff_message = line.data();
}

// Most of its warnings are about a file's form. These are from codecs that have made up pixels.
void note_tiff_warning(const char* module, const char* pattern, va_list arguments) {
  constexpr std::array kSignsOfLoss{
      "remature",   "Line length",         "Bad code",     "Corrupt JPEG data: bad",
      "instead of", "Improper JPEG strip", "Inconsistent", "lack of data",
      "Discarding"};
  if (!first_tiff_message.empty()) return;
  note_tiff_message(module, pattern, arguments);
  const auto is_there = [](const char* sign) { return first_tiff_message.find(sign) != std::string::npos; };
  if (std::ranges::none_of(kSignsOfLoss, is_there)) first_tiff_message.clear();
}

template <typename T>
double value_at(const uint8_t* row, size_t index) {
  T value{};
  std::memcpy(&value, row + index * sizeof value, sizeof value);
  return value;
}

double twelve_bits_at(const uint8_t* row, size_t index) {
  return number_at({row + index * 3 / 2, 2}, 0, 2, true) >> (index % 2 == 0 ? 4 : 0) & 0xfff;
}

class TiffDecoder : public WholeDecoder {
 public:
  TiffDecoder(Bytes file, Background background) : WholeDecoder("tiff", background), file_(file) {
    TIFFSetErrorHandler(note_tiff_message);
    TIFFSetWarningHandler(nullptr);  // of tags that it does not know
    first_tiff_message.clear();
    const auto refuse_write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
    const auto size_of = [](thandle_t self) { return toff_t{static_cast<TiffDecoder*>(self)->file_.size()}; };
    tiff_.reset(TIFFClientOpen(
        "image", "rm", this, read_bytes, refuse_write, seek, [](thandle_t) { return 0; }, size_of, nullptr,
        nullptr));
    // Many programs write the directory last.
    if (const uint32_t directory = number_at(file, 4, 4, file[0] == 'M');
        !tiff_ && directory > file.size() && file[2] != '+' && file[3] != '+')
      fail_damaged(text("it has {} of its {} or more bytes", file.size(), directory));
    if (!tiff_) fail_damaged(first_tiff_message);
    set_size(field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH));
    if (uint16_t orientation = 0; TIFFGetField(tiff_.get(), TIFFTAG_ORIENTATION, &orientation) != 0)
      about.orientation.from_exif = orientation;
    about.is_animated = TIFFLastDirectory(tiff_.get()) == 0;
    read_layout();
    layout_.describe(about);
  }

 private:
  static tmsize_t read_bytes(thandle_t handle, void* out, tmsize_t wanted) {
    auto& self = *static_cast<TiffDecoder*>(handle);
    const Bytes rest = self.file_.subspan(std::min<uint64_t>(self.offset_, self.file_.size()));
    const size_t count = std::min<size_t>(wanted, rest.size());
    std::memcpy(out, rest.data(), count);
    self.offset_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& self = *static_cast<TiffDecoder*>(handle);
    if (whence != SEEK_SET) offset += whence == SEEK_CUR ? self.offset_ : self.file_.size();
    return self.offset_ = offset;
  }

  template <typename T>
  T field(uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  void choose_wide_reader(int bits, int samples) {
    const int format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
    const bool is_signed = format == SAMPLEFORMAT_INT;
    has_floats_ = format == SAMPLEFORMAT_IEEEFP;
    if (is_unsigned && bits == 12 && samples == 1) wide_reader_ = twelve_bits_at;
    if (is_unsigned && bits == 32) wide_reader_ = value_at<uint32_t>;
    if (is_signed && bits == 16) wide_reader_ = value_at<int16_t>;
    if (is_signed && bits == 32) wide_reader_ = value_at<int32_t>;
    if (has_floats_ && bits == 32) wide_reader_ = value_at<float>;
    if (has_floats_ && bits == 64) wide_reader_ = value_at<double>;
    const bool is_packed = (bits == 1 || bits == 2 || bits == 4) && samples == 1;
    const bool is_plain = (is_unsigned && (is_packed || bits == 8 || bits == 16)) || (is_signed && bits == 8);
    if ((!is_plain && wide_reader_ == nullptr) || samples > 6) {
      fail(SHMT_BAD_MEDIA,
           "the TIFF image has {} samples of {} bits in format {}; up to 6 integers of 8, 16 or 32 bits or "
           "floats "
           "of 32 or 64 are read, or one of 1, 2, 4 or 12 bits (convert it)",
           samples, bits, format);
    }
    constexpr uint64_t kMostBytes = 4 * kGiB;
    if (const uint64_t bytes = about.size.pixels() * samples * bits / 8; bytes > kMostBytes) {
      fail(SHMT_BAD_MEDIA, "the TIFF image's samples take {}; the limit is {} (scale it down)",
           human_bytes(bytes), human_bytes(kMostBytes));
    }
  }

  int declared_bits(int bits) const {
    if (bits == 12) return bits;
    uint16_t greatest = 0;
    TIFFGetField(tiff_.get(), TIFFTAG_MAXSAMPLEVALUE, &greatest);
    return bits == 16 && greatest < INT16_MAX ? static_cast<int>(std::bit_width(greatest)) : 0;
  }

  void read_layout() {
    const int bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE),
              samples = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    int kind = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    is_planar_ = samples > 1 && field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    choose_wide_reader(bits, samples);
    if (kind == PHOTOMETRIC_YCBCR && field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
        !is_planar_) {
      TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      kind = PHOTOMETRIC_RGB;
    }
    layout_ = {.samples = samples,
               .bits = bits,
               .declared_bits = declared_bits(bits),
               .big_endian = std::endian::native == std::endian::big,
               .inverted = kind == PHOTOMETRIC_MINISWHITE};
    int colours = 1;
    if (kind == PHOTOMETRIC_MINISWHITE || kind == PHOTOMETRIC_MINISBLACK) {
      layout_.colours = Colours::kGrey;
    } else if (kind == PHOTOMETRIC_PALETTE && bits <= 8) {
      read_palette();
    } else if (kind == PHOTOMETRIC_RGB) {
      colours = 3;
    } else if (kind == PHOTOMETRIC_SEPARATED) {
      layout_.colours = Colours::kCmyk;
      colours = 4;
    } else {
      is_converted_by_libtiff_ = true;
      wide_reader_ = nullptr;
      layout_ = {.samples = 4};
      return;
    }
    if (samples < colours) fail_damaged("it has fewer samples than colours");
    if (samples > colours) read_alpha();
  }

  void read_palette() {
    uint16_t *red = nullptr, *green = nullptr, *blue = nullptr;
    if (TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0)
      fail_damaged("it has no palette");
    layout_.colours = SampleLayout::Colours::kPalette;
    layout_.palette.fill({0, 0, 0, 255});
    const auto level = [](uint16_t value) { return static_cast<uint8_t>(value >> 8); };
    for (int i = 0; i < 1 << layout_.bits; ++i)
      layout_.palette[i] = {level(red[i]), level(green[i]), level(blue[i]), 255};
  }

  void read_alpha() {
    uint16_t count = 0;
    uint16_t* kinds = nullptr;
    if (TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) {
      // OpenCV does not say what a fourth sample is, and Pillow takes it for alpha.
      if (layout_.colours == Colours::kRgb && layout_.samples == 4)
        layout_.alpha = SampleLayout::Alpha::kStraight;
      return;
    }
    if (kinds[0] == EXTRASAMPLE_UNASSALPHA) layout_.alpha = SampleLayout::Alpha::kStraight;
    if (kinds[0] == EXTRASAMPLE_ASSOCALPHA) layout_.alpha = SampleLayout::Alpha::kPremultiplied;
  }

  Rows decode() override {
    const size_t stride = layout_.row_bytes(about.size.width);
    pixels_.resize(stride * about.size.height);
    first_tiff_message.clear();
    TIFFSetWarningHandler(note_tiff_warning);
    if (!is_converted_by_libtiff_) {
      for (int plane = 0; plane < (is_planar_ ? layout_.samples : 1); ++plane) read_blocks(plane, stride);
      if (!has_read_a_block_)
        fail_damaged(text("none of its {} rows can be read: {}", about.size.height, loss.first_sign));
    } else if (TIFFReadRGBAImageOriented(tiff_.get(), about.size.width, about.size.height,
                                         reinterpret_cast<uint32_t*>(pixels_.data()),
                                         about.orientation.value(), 1) == 0) {
      fail_damaged(first_tiff_message);
    }
    if (!first_tiff_message.empty()) note_loss(kAllRows, first_tiff_message);
    if (wide_reader_ != nullptr) narrow(stride);
    return {pixels_.data(), layout_.row_bytes(about.size.width)};
  }

  void narrow(size_t stride) {
    const size_t row_samples = static_cast<size_t>(about.size.width) * layout_.samples;
    const auto at = [&](size_t i) {
      return wide_reader_(&pixels_[i / row_samples * stride], i % row_samples);
    };
    pixels_ = narrow_samples({at, has_floats_}, layout_, about);
  }

  // Strips are tiles of the image's width.
  void read_blocks(int plane, size_t stride) {
    TIFF* tiff = tiff_.get();
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    const uint64_t height = about.size.height, width = about.size.width;
    const uint64_t block_width = is_tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : width;
    const uint64_t block_height = is_tiled
                                      ? field<uint32_t>(TIFFTAG_TILELENGTH)
                                      : std::min<uint64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
    const size_t block_stride =
        layout_.row_bytes(static_cast<int64_t>(block_width)) / (is_planar_ ? layout_.samples : 1);
    if (block_height == 0 || block_stride == 0 ||
        block_stride > (pixels_.size() + 64 * kMiB) / block_height || (is_tiled && block_width % 8 != 0))
      fail_damaged("its tiles have an impossible size");
    std::vector<uint8_t> block(block_stride * block_height);
    for (uint64_t top = 0; top < height; top += block_height) {
      const uint64_t rows = std::min(block_height, height - top);
      bool is_short = false;
      for (uint64_t left = 0; left < width; left += block_width) {
        const auto wanted = static_cast<tmsize_t>(is_tiled ? block.size() : rows * block_stride);
        const tmsize_t read =
            is_tiled
                ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.data(), wanted)
                : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), wanted);
        is_short |= read < wanted;
        if (read < wanted) continue;
        has_read_a_block_ = true;
        const auto columns = static_cast<int64_t>(std::min(block_width, width - left));
        for (uint64_t y = 0; y < rows; ++y)
          place(&block[y * block_stride], columns, plane,
                &pixels_[(top + y) * stride + layout_.row_bytes(static_cast<int64_t>(left))]);
      }
      if (is_short || !first_tiff_message.empty())
        note_loss(static_cast<int64_t>(rows), std::exchange(first_tiff_message, {}));
    }
  }

  void place(const uint8_t* row, int64_t columns, int plane, uint8_t* out) const {
    const int sample_bytes = layout_.bits / 8;
    if (!is_planar_) std::memcpy(out, row, layout_.row_bytes(columns));
    for (int64_t x = 0; is_planar_ && x < columns; ++x)
      std::memcpy(out + (x * layout_.samples + plane) * sample_bytes, row + x * sample_bytes, sample_bytes);
  }

  Bytes file_;
  uint64_t offset_ = 0;
  Owned<TIFF, TIFFClose> tiff_;
  bool is_planar_ = false;
  bool has_read_a_block_ = false;
  bool is_converted_by_libtiff_ = false;                               // YCbCr and rarer kinds
  double (*wide_reader_)(const uint8_t* row, size_t index) = nullptr;  // for what a SampleLayout cannot read
  bool has_floats_ = false;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(Bytes file, Background background) {
  return std::make_unique<TiffDecoder>(file, background);
}

}  // namespace shmt::image
