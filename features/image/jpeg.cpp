#include <csetjmp>
#include <cstdio>

// libjpeg's headers need the standard ones to come first.
#include <jpeglib.h>

#include <jerror.h>

#include "features/image/samples.hpp"

namespace shmt::image {
namespace {

class JpegDecoder : public Decoder {
 public:
  explicit JpegDecoder(Bytes file) : Decoder("jpeg") {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    info_.client_data = this;
    guarded([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, file.data(), file.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    });
    set_size(info_.image_height, info_.image_width);
    about.warnings.clear();  // of stray bytes between the headers, which many cameras leave
    for (const jpeg_marker_struct* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes content(marker->data, marker->data_length);
      if (as_text(content).starts_with("Exif")) about.orientation.read_exif(content);
      if (as_text(content).starts_with("http://ns.adobe.com/xap/1.0/"))
        about.orientation.read_xmp(as_text(content));
    }
    if (info_.num_components == 1) about.colours = "grey";
    if (info_.num_components == 4) {
      // CMYK is taken to be inverted, as Adobe's programs write it and Pillow assumes.
      cmyk_ = {.colours = SampleLayout::Colours::kCmyk, .samples = 4, .inverted = true};
      cmyk_->describe(about);
    }
    info_.out_color_space = cmyk_ ? JCS_CMYK : JCS_RGB;
  }

  void read(Picture& rows, int count) override {
    if (info_.output_scanline == 0) guarded([&] { jpeg_start_decompress(&info_); });
    if (cmyk_) {
      std::vector<uint8_t> inks(cmyk_->row_bytes(about.size.width));
      for (int y = 0; y < count; ++y) {
        read_rows(std::array{inks.data()}.data(), 1);
        cmyk_->to_rgb(inks.data(), about.size.width, Background::kNone, rows.row(y));
      }
    } else {
      std::vector<uint8_t*> targets(count);
      for (int y = 0; y < count; ++y) targets[y] = rows.row(y);
      read_rows(targets.data(), count);
    }
    if (info_.output_scanline == info_.output_height) finish();
  }

 private:
  // libjpeg leaves by a long jump, so `calls` must hold nothing that has a destructor.
  template <typename Calls>
  bool succeeds(const Calls& calls) {
    if (setjmp(escape_) != 0) return false;
    calls();
    return true;
  }

  template <typename Calls>
  void guarded(const Calls& calls) {
    if (!succeeds(calls)) fail_damaged(has_ended_ ? "it ends before its last row" : message_.data());
  }

  void read_rows(uint8_t** targets, int count) {
    guarded([&] {
      for (JDIMENSION done = 0; done < static_cast<JDIMENSION>(count);)
        done += jpeg_read_scanlines(&info_, targets + done, count - done);
    });
  }

  // Damage in the middle often shows only as bytes that are left over at the end.
  void finish() {
    if (!succeeds([&] { jpeg_finish_decompress(&info_); })) note_damage(message_.data());
  }

  [[noreturn]] static void on_error(j_common_ptr info) {
    auto& self = *static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self.message_.data());
    std::longjmp(self.escape_, 1);
  }

  static void on_message(j_common_ptr info, int level) {
    auto& self = *static_cast<JpegDecoder*>(info->client_data);
    if (level >= 0) return;  // a trace
    const int code = info->err->msg_code;
    if (code == JWRN_HIT_MARKER && self.has_ended_) on_error(info);  // the rest would be grey
    self.has_ended_ |= code == JWRN_JPEG_EOF;
    if (code == JWRN_NOT_SEQUENTIAL) return;  // a wrong field that is never used
    info->err->format_message(info, self.message_.data());
    self.note_damage(self.message_.data());
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  Owned<jpeg_decompress_struct, jpeg_destroy_decompress> info_owner_{&info_};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool has_ended_ = false;
  std::optional<SampleLayout> cmyk_;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(Bytes file, Background) { return std::make_unique<JpegDecoder>(file); }

}  // namespace shmt::image
