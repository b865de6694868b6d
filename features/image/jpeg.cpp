#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <utility>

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
      has_scans_ = jpeg_has_multiple_scans(&info_) != 0;
    });
    set_size(info_.image_height, info_.image_width);
    watch_for_zeros(file);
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
    if (info_.output_scanline == 0 && !is_unreadable_) start();
    if (is_unreadable_) {
      std::memset(rows.row(0), 0, rows.stride() * count);
      return;
    }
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
    if (!succeeds(calls)) fail_damaged(has_ended_ ? "it ends before its first row" : message_.data());
  }

  // The rest of an unfinished download is often zeros, and those decode without a complaint.
  void watch_for_zeros(Bytes file) {
    constexpr size_t kHarmlessZeros = 32;  // libjpeg reads ahead
    size_t end = file.size();
    while (end > 0 && file[end - 1] == 0) --end;
    if (file.size() - end <= kHarmlessZeros) return;
    unwritten_bytes_ = file.size() - end - kHarmlessZeros;
    progress_.progress_monitor = on_progress;
    info_.progress = &progress_;
  }

  // This reads all of a file that has several scans.
  void start() {
    if (!succeeds([&] { jpeg_start_decompress(&info_); })) {
      if (!has_ended_) fail_damaged(message_.data());
      is_unreadable_ = true;
    }
    if (is_unreadable_ || (has_ended_ && has_scans_ && !has_every_bit())) note_loss(kAllRows, kEndsEarly);
  }

  // A cut between two scans shows in no other way.
  bool has_every_bit() const {
    if (info_.coef_bits == nullptr) return false;
    return std::ranges::all_of(std::span(info_.coef_bits, info_.num_components),
                               [](const auto& lowest) { return std::ranges::count(lowest, 0) == DCTSIZE2; });
  }

  void read_rows(uint8_t** targets, int count) {
    guarded([&] {
      for (JDIMENSION done = 0; done < static_cast<JDIMENSION>(count);)
        done += jpeg_read_scanlines(&info_, targets + done, count - done);
    });
  }

  void finish() {
    on_progress(reinterpret_cast<j_common_ptr>(&info_));
    if (!succeeds([&] { jpeg_finish_decompress(&info_); })) note_oddity(message_.data());
  }

  // By a fault in the data that is being read: up to the next restart marker, if one can follow.
  int64_t rows_lost() const {
    if (has_scans_) return kAllRows;
    const int64_t band = int64_t{DCTSIZE} * info_.max_v_samp_factor;
    if (has_ended_ || info_.restart_interval == 0) return about.size.height - band * info_.input_iMCU_row;
    return band * ((info_.restart_interval + info_.MCUs_per_row - 1) / info_.MCUs_per_row);
  }

  bool means_loss(int code) const {
    // An arithmetic decoder takes any end for that of its data.
    if (code == JWRN_JPEG_EOF) return info_.arith_code != 0 && info_.input_iMCU_row < info_.total_iMCU_rows;
    return code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM;
  }

  [[noreturn]] static void on_error(j_common_ptr info) {
    auto& self = *static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self.message_.data());
    std::longjmp(self.escape_, 1);
  }

  static void on_progress(j_common_ptr info) {
    auto& self = *static_cast<JpegDecoder*>(info->client_data);
    if (self.has_ended_ || self.is_rest_lost_ || self.info_.src->bytes_in_buffer >= self.unwritten_bytes_)
      return;
    self.is_rest_lost_ = true;
    self.note_loss(self.rows_lost() + int64_t{DCTSIZE} * self.info_.max_v_samp_factor,
                   "the file ends in zeros");
  }

  static void on_message(j_common_ptr info, int level) {
    auto& self = *static_cast<JpegDecoder*>(info->client_data);
    const int code = info->err->msg_code;
    if (level >= 0 || code == JWRN_NOT_SEQUENTIAL) return;  // a trace, or a wrong field that is never used
    // libjpeg makes up an end marker as often as it is asked. Pillow does so once.
    if (code == JWRN_JPEG_EOF && std::exchange(self.has_ended_, true)) on_error(info);
    // Many cameras leave stray bytes between the headers.
    if (self.about.size.pixels() == 0 || self.is_rest_lost_) return;
    info->err->format_message(info, self.message_.data());
    if (!self.means_loss(code)) return self.note_oddity(self.message_.data());
    self.note_loss(self.rows_lost(), self.has_ended_ ? kEndsEarly : self.message_.data());
    self.is_rest_lost_ = self.has_ended_ || self.info_.restart_interval == 0;
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  size_t unwritten_bytes_ = 0;  // at the end of the file
  Owned<jpeg_decompress_struct, jpeg_destroy_decompress> info_owner_{&info_};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool has_scans_ = false;  // more than one
  bool has_ended_ = false;
  bool is_rest_lost_ = false;
  bool is_unreadable_ = false;  // it ends in the header of a later scan, and is black, as in Pillow
  std::optional<SampleLayout> cmyk_;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(Bytes file, Background) { return std::make_unique<JpegDecoder>(file); }

}  // namespace shmt::image
