#include <openjpeg.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "features/image/samples.hpp"
#include "libshm/base/error.hpp"

namespace shmt::image {
namespace {

// Pillow rounds each term to 64ths, and their sum down.
void ycc_to_rgb(uint8_t* pixel) {
  const auto term = [&](size_t index, double weight) {
    return static_cast<int>(std::trunc(weight * 64 * (pixel[index] - 128) + 0.5));
  };
  const std::array changes{term(2, 1.402), term(1, -0.34414) + term(2, -0.71414), term(1, 1.772)};
  const int luma = pixel[0];
  for (size_t i = 0; i < 3; ++i)
    pixel[i] = static_cast<uint8_t>(std::clamp(luma + (changes[i] >> 6), 0, 255));
}

class Jpeg2000Decoder : public WholeDecoder {
 public:
  Jpeg2000Decoder(Bytes file, Background background)
      : WholeDecoder("jpeg2000", background),
        file_(file),
        codec_(opj_create_decompress(file[0] == 0 ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K)) {
    if (!codec_ || !stream_) throw std::bad_alloc();
    check_stated_size();
    opj_stream_set_user_data(stream_.get(), this, nullptr);
    opj_stream_set_user_data_length(stream_.get(), file.size());
    opj_stream_set_read_function(stream_.get(), read_bytes);
    opj_stream_set_seek_function(stream_.get(), seek);
    opj_stream_set_skip_function(stream_.get(), skip);
    opj_set_error_handler(codec_.get(), note_error, this);
    opj_dparameters_t parameters{};
    opj_set_default_decoder_parameters(&parameters);
    check(opj_setup_decoder(codec_.get(), &parameters));
    opj_image_t* image = nullptr;
    const OPJ_BOOL has_header = opj_read_header(stream_.get(), codec_.get(), &image);
    image_.reset(image);
    check(has_header);
    set_size(int64_t{image->y1} - image->y0, int64_t{image->x1} - image->x0);
    read_layout();
    about.decoder = text("OpenJPEG {}", opj_version());
  }

 private:
  static Jpeg2000Decoder& self_of(void* self) { return *static_cast<Jpeg2000Decoder*>(self); }

  static OPJ_SIZE_T read_bytes(void* out, OPJ_SIZE_T wanted, void* handle) {
    Jpeg2000Decoder& self = self_of(handle);
    const size_t count = std::min(wanted, self.file_.size() - self.offset_);
    if (count == 0) return SIZE_MAX;
    std::memcpy(out, &self.file_[self.offset_], count);
    self.offset_ += count;
    return count;
  }

  static OPJ_BOOL seek(OPJ_OFF_T offset, void* self) {
    if (offset < 0 || offset > std::ssize(self_of(self).file_)) return OPJ_FALSE;
    self_of(self).offset_ = offset;
    return OPJ_TRUE;
  }

  static OPJ_OFF_T skip(OPJ_OFF_T count, void* self) {
    return seek(static_cast<OPJ_OFF_T>(self_of(self).offset_) + count, self) != 0 ? count : -1;
  }

  static void note_error(const char* message, void* self) {
    const std::string_view lines(message);
    if (self_of(self).error_.empty()) self_of(self).error_ = lines.substr(0, lines.find('\n'));
  }

  void check(OPJ_BOOL is_done) const {
    if (is_done == 0 || !error_.empty()) fail_damaged(error_.empty() ? kEndsEarly : error_);
  }

  [[noreturn]] static void refuse_components(size_t count) {
    fail(SHMT_BAD_MEDIA, "the JPEG 2000 image has {} components; from 1 to 4 are read (convert it)", count);
  }

  size_t codestream_start() const {
    const size_t box = file_[0] == 0 ? as_text(file_).find("jp2c") : 0;
    const size_t start = as_text(file_).find("\xff\x4f\xff\x51", box);
    if (start == std::string_view::npos) fail_damaged("it ends before its pixels");
    return start;
  }

  // Some releases of the library take a file that is cut between two tiles for a whole one.
  void check_end_marker() const {
    constexpr std::string_view kTilePart = "\xff\x90", kEnd = "\xff\xd9";
    const std::string_view file = as_text(file_);
    for (size_t at = codestream_start() + 2; at + kEnd.size() <= file.size();) {
      const std::string_view rest = file.substr(at);
      if (rest.starts_with(kEnd)) return;
      if (rest.size() < 12) break;
      const size_t bytes = rest.starts_with(kTilePart) ? number_at(file_, at + 6, 4, true)
                                                       : 2 + size_t{number_at(file_, at + 2, 2, true)};
      // The last part need not state its length.
      at = bytes == 0 ? std::min(file.find(kEnd, at + 12), file.size()) : at + bytes;
    }
    fail_damaged(kEndsEarly);
  }

  // The library takes memory for every tile and component while it reads the header.
  void check_stated_size() {
    const size_t start = codestream_start();
    const auto field = [&](size_t offset) { return int64_t{number_at(file_, start + offset, 4, true)}; };
    set_size(field(12) - field(20), field(8) - field(16));
    if (const size_t count = number_at(file_, start + 40, 2, true); count > 4) refuse_components(count);
    const auto tiles_along = [&](size_t axis) {
      return std::max<int64_t>(field(8 + axis) - field(32 + axis), 0) /
             std::max<int64_t>(field(24 + axis), 1);
    };
    // Each tile has a header of 12 bytes and a marker of 2.
    if (tiles_along(0) > std::ssize(file_) / 14 / std::max<int64_t>(tiles_along(4), 1))
      fail_damaged("it is too short for its number of tiles");
  }

  std::span<const opj_image_comp_t> components() const { return {image_->comps, image_->numcomps}; }

  void read_layout() {
    const size_t count = components().size();
    if (count < 1 || count > 4) refuse_components(count);
    layout_ = SampleLayout::of_channels(static_cast<int>(count));
    if (count == 4 && image_->color_space == OPJ_CLRSPC_CMYK)
      layout_ = {.colours = Colours::kCmyk, .samples = 4};
    const auto bits = static_cast<int>(components()[0].prec);
    if (count == 1 && bits > 8) {
      layout_.bits = 16;
      layout_.declared_bits = bits == 16 ? 0 : 16;
    }
    layout_.describe(about);
    about.bits = bits;
  }

  // Shifted to the layout's bits, and with each sample of a subsampled component repeated.
  void place(size_t index) {
    const opj_image_comp_t& component = components()[index];
    if (component.data == nullptr || component.w == 0 || component.h == 0 || component.prec - 1 >= 32)
      fail_damaged("it lacks a component");
    const int surplus = static_cast<int>(component.prec) - layout_.bits;
    const int64_t zero = component.sgnd != 0 ? int64_t{1} << (component.prec - 1) : 0;
    const int64_t half = surplus > 0 ? int64_t{1} << (surplus - 1) : 0, most = (1 << layout_.bits) - 1;
    const size_t bytes = layout_.bits / 8;
    uint8_t* out = pixels_.data() + index * bytes;
    for (uint32_t y = 0; y < static_cast<uint32_t>(about.size.height); ++y) {
      const OPJ_INT32* row =
          component.data + size_t{component.w} * std::min(y / component.dy, component.h - 1);
      for (uint32_t x = 0; x < static_cast<uint32_t>(about.size.width); ++x, out += layout_.samples * bytes) {
        const int64_t value = row[std::min(x / component.dx, component.w - 1)] + zero + half;
        const int64_t level =
            std::clamp<int64_t>(surplus > 0 ? value >> surplus : value << -surplus, 0, most);
        out[0] = static_cast<uint8_t>(level >> (layout_.bits - 8));
        out[bytes - 1] = static_cast<uint8_t>(level);
      }
    }
  }

  bool is_ycc() const {
    if (components().size() < 3) return false;
    const bool is_unnamed = image_->color_space <= OPJ_CLRSPC_UNSPECIFIED;
    const bool has_subsampled_colour =
        components()[1].dx * components()[1].dy > components()[0].dx * components()[0].dy;
    return image_->color_space == OPJ_CLRSPC_SYCC || (is_unnamed && has_subsampled_colour);
  }

  Rows decode() override {
    check_end_marker();
    check(opj_decode(codec_.get(), stream_.get(), image_.get()));
    check(opj_end_decompress(codec_.get(), stream_.get()));
    read_layout();  // which a palette changes
    const size_t stride = layout_.row_bytes(about.size.width), bytes = stride * about.size.height;
    pixels_ = PixelBuffer(bytes);
    for (size_t index = 0; index < components().size(); ++index) place(index);
    for (size_t at = is_ycc() ? 0 : bytes; at < bytes; at += layout_.samples) ycc_to_rgb(pixels_.data() + at);
    return {pixels_.data(), stride};
  }

  Bytes file_;
  size_t offset_ = 0;
  std::string error_;  // the first
  Owned<opj_codec_t, opj_destroy_codec> codec_;
  Owned<opj_stream_t, opj_stream_destroy> stream_{opj_stream_default_create(OPJ_TRUE)};
  Owned<opj_image_t, opj_image_destroy> image_;
  PixelBuffer pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg2000(Bytes file, Background background) {
  return std::make_unique<Jpeg2000Decoder>(file, background);
}

}  // namespace shmt::image
