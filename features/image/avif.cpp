// libavif is what Pillow uses. libheif repeats subsampled colour where libavif interpolates it.
#include <avif/avif.h>

#include <algorithm>

#include "features/image/samples.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt::image {
namespace {

// The EXIF value for the file's rotation and the mirror that follows it.
uint32_t orientation_of(const avifImage& image) {
  // By the quarter turns to the left, and then by the mirror: none, top to bottom, or left to right.
  constexpr std::array<std::array<uint32_t, 3>, 4> kValues{{{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const auto [axis] = image.imir;  // versions differ in its name
  const bool is_turned = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
  const bool is_mirrored = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0;
  return kValues[is_turned ? image.irot.angle & 3 : 0][is_mirrored ? 1 + (axis & 1) : 0];
}

// From version 1 on, libavif cuts deep planes to 8 bits for libyuv's sake. Before, it converted them by other
// arithmetic, which is tens of levels away in strong colours. Null where that does not apply.
Owned<avifImage, avifImageDestroy> cut_to_8_bits(const avifImage& deep) {
  constexpr std::array kMatricesOfLibyuv{AVIF_MATRIX_COEFFICIENTS_BT709, AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED,
                                         AVIF_MATRIX_COEFFICIENTS_BT470BG, AVIF_MATRIX_COEFFICIENTS_BT601,
                                         AVIF_MATRIX_COEFFICIENTS_BT2020_NCL};
  if (AVIF_VERSION_MAJOR > 0 || deep.depth == 8 || deep.alphaPlane != nullptr ||
      deep.yuvFormat == AVIF_PIXEL_FORMAT_YUV400 ||
      std::ranges::count(kMatricesOfLibyuv, deep.matrixCoefficients) == 0)
    return nullptr;
  Owned<avifImage, avifImageDestroy> cut(avifImageCreate(deep.width, deep.height, 8, deep.yuvFormat));
  if (!cut || avifImageAllocatePlanes(cut.get(), AVIF_PLANES_YUV) != AVIF_RESULT_OK) throw std::bad_alloc();
  cut->yuvRange = deep.yuvRange;
  cut->matrixCoefficients = deep.matrixCoefficients;
  for (size_t plane = 0; plane < 3; ++plane) {
    const size_t width = cut->yuvRowBytes[plane];
    const bool is_halved = plane > 0 && deep.yuvFormat == AVIF_PIXEL_FORMAT_YUV420;
    for (size_t y = 0; y < (is_halved ? (deep.height + 1) / 2 : deep.height); ++y) {
      const auto* row =
          reinterpret_cast<const uint16_t*>(deep.yuvPlanes[plane] + y * deep.yuvRowBytes[plane]);
      std::transform(row, row + width, cut->yuvPlanes[plane] + y * width,
                     [&](uint16_t value) { return static_cast<uint8_t>(value >> (deep.depth - 8)); });
    }
  }
  return cut;
}

class AvifDecoder : public WholeDecoder {
 public:
  AvifDecoder(Bytes file, Background background) : WholeDecoder("avif", background) {
    if (!decoder_) throw std::bad_alloc();
    decoder_->strictFlags = AVIF_STRICT_DISABLED;  // many writers bend the rules
    decoder_->imageDimensionLimit = kMaxImageSide;
    check(avifDecoderSetIOMemory(decoder_.get(), file.data(), file.size()));
    check(avifDecoderParse(decoder_.get()));
    const avifImage& image = *decoder_->image;
    set_size(image.height, image.width);
    decoder_->imageSizeLimit = kMaxImagePixels;  // for a stream that is larger than the header says
    layout_ = SampleLayout::of_channels(decoder_->alphaPresent != 0 ? 4 : 3);
    layout_.describe(about);
    if (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400) about.colours = "grey";
    about.bits = static_cast<int>(image.depth);
    about.is_animated = decoder_->imageCount > 1;
    about.decoder = text("libavif {}", avifVersion());
    // The file's own rotation overrules its EXIF data.
    about.orientation.read_exif({image.exif.data, image.exif.size});
    if (const uint32_t own = orientation_of(image); own != 1 || about.orientation.from_exif)
      about.orientation.from_exif = own;
    about.orientation.read_xmp(as_text({image.xmp.data, image.xmp.size}));
  }

 private:
  void check(avifResult result) const {
    if (result == AVIF_RESULT_OK) return;
    const std::string_view detail = decoder_->diag.error;
    if (detail.find("too large") != std::string_view::npos) {
      fail(SHMT_BAD_MEDIA,
           "the image is too large; the limits are {} pixels, and {} on a side (scale it down)",
           kMaxImagePixels, kMaxImageSide);
    }
    fail_damaged(detail.empty() ? avifResultToString(result) : detail);
  }

  Rows decode() override {
    check(avifDecoderNextImage(decoder_.get()));
    avifRGBImage rgb{};
    avifRGBImageSetDefaults(&rgb, decoder_->image);
    if (Size{static_cast<int>(rgb.height), static_cast<int>(rgb.width)} != about.size)
      fail_damaged("its size is not that of its header");
    const size_t stride = layout_.row_bytes(about.size.width);
    pixels_ = PixelBuffer(stride * about.size.height);
    rgb.depth = 8;
    rgb.format = layout_.samples == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = pixels_.data();
    rgb.rowBytes = static_cast<uint32_t>(stride);
    const auto cut = cut_to_8_bits(*decoder_->image);
    check(avifImageYUVToRGB(cut ? cut.get() : decoder_->image, &rgb));
    return {pixels_.data(), stride};
  }

  Owned<avifDecoder, avifDecoderDestroy> decoder_{avifDecoderCreate()};
  PixelBuffer pixels_;
};

}  // namespace

// By any of the brands in its first box.
bool is_avif(Bytes start) {
  const std::string_view box = as_text(start).substr(0, number_at(start, 0, 4, true));
  return box.find("ftyp") == 4 && (box.find("avif") != box.npos || box.find("avis") != box.npos);
}

std::unique_ptr<Decoder> open_avif(Bytes file, Background background) {
  return std::make_unique<AvifDecoder>(file, background);
}

}  // namespace shmt::image
