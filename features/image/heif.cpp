// HEIC.
#include "features/image/samples.hpp"
#include "libshm/base/error.hpp"

#ifdef SHMT_HAS_HEIF
#include <libheif/heif.h>

namespace shmt::image {
namespace {

class HeifDecoder : public WholeDecoder {
 public:
  HeifDecoder(Bytes file, Background background) : WholeDecoder("heic", background) {
    if (!load_heic_codec())
      fail(SHMT_BAD_MEDIA,
           "the image is HEIC, and libheif has no codec for it (install libheif-plugin-libde265)");
    if (!context_) throw std::bad_alloc();
    heif_context_set_max_decoding_threads(context_.get(), 0);
    check(heif_context_read_from_memory_without_copy(context_.get(), file.data(), file.size(), nullptr));
    heif_image_handle* handle = nullptr;
    check(heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    // The library applies the file's rotation itself.
    set_size(heif_image_handle_get_height(handle), heif_image_handle_get_width(handle));
    layout_ = SampleLayout::of_channels(heif_image_handle_has_alpha_channel(handle) != 0 ? 4 : 3);
    if (layout_.has_alpha() && heif_image_handle_is_premultiplied_alpha(handle) != 0)
      layout_.alpha = SampleLayout::Alpha::kPremultiplied;
    layout_.describe(about);
    about.bits = heif_image_handle_get_luma_bits_per_pixel(handle);
  }

 private:
  void check(const heif_error& error) const {
    if (error.code == heif_error_Unsupported_feature || error.code == heif_error_Unsupported_filetype)
      fail(SHMT_BAD_MEDIA, "the installed libheif cannot read this image: {}", error.message);
    if (error.code != heif_error_Ok) fail_damaged(error.message);
  }

  Rows decode() override {
    const Owned<heif_decoding_options, heif_decoding_options_free> options(heif_decoding_options_alloc());
    options->convert_hdr_to_8bit = 1;
    options->strict_decoding = 1;
    heif_image* image = nullptr;
    check(heif_decode_image(handle_.get(), &image, heif_colorspace_RGB,
                            layout_.samples == 4 ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB,
                            options.get()));
    image_.reset(image);
    int stride = 0;
    const uint8_t* pixels = heif_image_get_plane_readonly(image, heif_channel_interleaved, &stride);
    const Size size{heif_image_get_height(image, heif_channel_interleaved),
                    heif_image_get_width(image, heif_channel_interleaved)};
    if (pixels == nullptr || size != about.size) fail_damaged("its size is not that of its header");
    return {pixels, static_cast<size_t>(stride)};
  }

  Owned<heif_context, heif_context_free> context_{heif_context_alloc()};
  Owned<heif_image_handle, heif_image_handle_release> handle_;
  Owned<heif_image, heif_image_release> image_;
};

}  // namespace

const char* heif_version() { return heif_get_version(); }

bool load_heic_codec() {
  static const bool has_codec = [] {
    heif_init(nullptr);  // one plug-in's failure leaves the others usable
    return heif_have_decoder_for_format(heif_compression_HEVC) != 0;
  }();
  return has_codec;
}

std::unique_ptr<Decoder> open_heif(Bytes file, Background background) {
  return std::make_unique<HeifDecoder>(file, background);
}

}  // namespace shmt::image

#else

const char* shmt::image::heif_version() { return nullptr; }

bool shmt::image::load_heic_codec() { return false; }

std::unique_ptr<shmt::image::Decoder> shmt::image::open_heif(Bytes, Background) {
  fail(SHMT_BAD_MEDIA, "the image is HEIC, and this shmtensor was built without libheif (convert it)");
}

#endif
