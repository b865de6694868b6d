// JPEG XL.
#include <jxl/decode.h>

#include "features/image/samples.hpp"
#include "libshm/base/error.hpp"

namespace shmt::image {
namespace {

class JpegXlDecoder : public WholeDecoder {
 public:
  JpegXlDecoder(Bytes file, Background background) : WholeDecoder("jxl", background) {
    if (!decoder_) throw std::bad_alloc();
    check(JxlDecoderSubscribeEvents(decoder_.get(),
                                    JXL_DEC_BASIC_INFO | JXL_DEC_COLOR_ENCODING | JXL_DEC_FULL_IMAGE));
    check(JxlDecoderSetKeepOrientation(decoder_.get(), JXL_TRUE));
    check(JxlDecoderSetInput(decoder_.get(), file.data(), file.size()));
    advance_to(JXL_DEC_BASIC_INFO);
    check(JxlDecoderGetBasicInfo(decoder_.get(), &info_));
    set_size(info_.ysize, info_.xsize);
    for (uint32_t i = 0; i < info_.num_extra_channels; ++i) {
      JxlExtraChannelInfo channel{};
      check(JxlDecoderGetExtraChannelInfo(decoder_.get(), i, &channel));
      if (channel.type == JXL_CHANNEL_BLACK)
        fail(SHMT_BAD_MEDIA, "the JPEG XL image is CMYK (convert it to RGB)");
    }
    layout_ = SampleLayout::of_channels(static_cast<int>(info_.num_color_channels) +
                                        (info_.alpha_bits > 0 ? 1 : 0));
    if (layout_.has_alpha() && info_.alpha_premultiplied != 0)
      layout_.alpha = SampleLayout::Alpha::kPremultiplied;
    if (layout_.samples == 1 && info_.bits_per_sample > 8) {
      layout_.bits = 16;  // to which the library stretches any other depth
      layout_.declared_bits = info_.bits_per_sample == 16 && info_.exponent_bits_per_sample == 0 ? 0 : 16;
    }
    layout_.describe(about);
    about.bits = static_cast<int>(info_.bits_per_sample);
    about.is_animated = info_.have_animation != 0;
    about.orientation.from_exif = info_.orientation;
    const uint32_t version = JxlDecoderVersion();
    about.decoder = text("libjxl {}.{}.{}", version / 1000000, version / 1000 % 1000, version % 1000);
  }

 private:
  void check(JxlDecoderStatus status, JxlDecoderStatus expected = JXL_DEC_SUCCESS) const {
    if (status != expected)
      fail_damaged(status == JXL_DEC_NEED_MORE_INPUT ? kEndsEarly : "it does not decode");
  }

  void advance_to(JxlDecoderStatus event) { check(JxlDecoderProcessInput(decoder_.get()), event); }

  // A lossy file has its colours in a space of its own, and some would else come out as linear light.
  void ask_for_srgb() {
    const JxlColorEncoding srgb{
        .color_space = info_.num_color_channels == 1 ? JXL_COLOR_SPACE_GRAY : JXL_COLOR_SPACE_RGB,
        .white_point = JXL_WHITE_POINT_D65,
        .primaries = JXL_PRIMARIES_SRGB,
        .transfer_function = JXL_TRANSFER_FUNCTION_SRGB,
        .rendering_intent = JXL_RENDERING_INTENT_RELATIVE};
    check(JxlDecoderSetPreferredColorProfile(decoder_.get(), &srgb));
  }

  Rows decode() override {
    advance_to(JXL_DEC_COLOR_ENCODING);
    if (info_.uses_original_profile == 0) ask_for_srgb();
    advance_to(JXL_DEC_NEED_IMAGE_OUT_BUFFER);
    const size_t stride = layout_.row_bytes(about.size.width), bytes = stride * about.size.height;
    pixels_ = PixelBuffer(bytes);
    const JxlPixelFormat format{.num_channels = static_cast<uint32_t>(layout_.samples),
                                .data_type = layout_.bits == 16 ? JXL_TYPE_UINT16 : JXL_TYPE_UINT8,
                                .endianness = JXL_BIG_ENDIAN};
    check(JxlDecoderSetImageOutBuffer(decoder_.get(), &format, pixels_.data(), bytes));
    advance_to(JXL_DEC_FULL_IMAGE);
    return {pixels_.data(), stride};
  }

  Owned<JxlDecoder, JxlDecoderDestroy> decoder_{JxlDecoderCreate(nullptr)};
  JxlBasicInfo info_{};
  PixelBuffer pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_jxl(Bytes file, Background background) {
  return std::make_unique<JpegXlDecoder>(file, background);
}

}  // namespace shmt::image
