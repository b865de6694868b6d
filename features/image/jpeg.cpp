#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "features/image/samples.hpp"
#include "features/image/split_jpeg.hpp"

// After jpeglib.h.
#include <jerror.h>

namespace shmt::image {
namespace {

class JpegDecoder : public Decoder, private JpegState {
 public:
  explicit JpegDecoder(Bytes file) : Decoder("jpeg"), file_(file) {
    guarded([&] {
      open(file);
      jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info, TRUE);
      has_scans_ = jpeg_has_multiple_scans(&info) != 0;
    });
    set_size(info.image_height, info.image_width);
    watch_for_zeros(file);
    for (const jpeg_marker_struct* marker = info.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes content(marker->data, marker->data_length);
      if (as_text(content).starts_with("Exif")) about.orientation.read_exif(content);
      if (as_text(content).starts_with("http://ns.adobe.com/xap/1.0/"))
        about.orientation.read_xmp(as_text(content));
    }
    if (info.num_components == 1) about.colours = "grey";
    if (info.num_components == 4) {
      // CMYK is taken to be inverted, as Adobe's programs write it and Pillow assumes.
      cmyk_ = {.colours = SampleLayout::Colours::kCmyk, .samples = 4, .inverted = true};
      cmyk_->describe(about);
    }
    info.out_color_space = cmyk_ ? JCS_CMYK : JCS_RGB;
  }

  void read(Picture& rows, int count) override {
    if (!std::exchange(is_started_, true)) start();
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
    if (!split_ && info.output_scanline == info.output_height) finish();
  }

 private:
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (!succeeds(calls)) fail_damaged(has_ended_ ? "it ends before its first row" : message());
  }

  // The rest of an unfinished download is often zeros, and those decode without a complaint.
  void watch_for_zeros(Bytes file) {
    constexpr size_t kHarmlessZeros = 32;  // libjpeg reads ahead
    size_t end = file.size();
    while (end > 0 && file[end - 1] == 0) --end;
    if (file.size() - end <= kHarmlessZeros) return;
    unwritten_bytes_ = file.size() - end - kHarmlessZeros;
    progress_.progress_monitor = on_progress;
    info.progress = &progress_;
  }

  // Where the zeros at the end of a file begin is noticed as its pixels are made.
  bool is_worth_splitting() const {
    constexpr int64_t kLeastPixels = 1 << 20;
    return cores > 1 && about.size.pixels() >= kLeastPixels && !has_scans_ && info.arith_code == 0 &&
           unwritten_bytes_ == 0;
  }

  // From here on only the other thread uses this decompressor, and notes what is damaged.
  void start_split(SplitJpeg& halves) {
    halves.prepare_reader();
    guarded([&] { jpeg_start_decompress(&info); });
    halves.start([this](int band) {
      guarded([&] { jpeg_consume_input(&info); });
      if (band + 1 == static_cast<int>(info.total_iMCU_rows)) finish();
    });
  }

  // This reads all of a file that has several scans.
  void start() {
    if (is_worth_splitting()) {
      if (split_.emplace(static_cast<JpegState&>(*this), file_).is_possible()) return start_split(*split_);
      split_.reset();
    }
    if (!succeeds([&] { jpeg_start_decompress(&info); })) {
      if (!has_ended_) fail_damaged(message());
      is_unreadable_ = true;
    }
    if (is_unreadable_ || (has_ended_ && has_scans_ && !has_every_bit())) note_loss(kAllRows, kEndsEarly);
  }

  // A cut between two scans shows in no other way.
  bool has_every_bit() const {
    if (info.coef_bits == nullptr) return false;
    return std::ranges::all_of(std::span(info.coef_bits, info.num_components),
                               [](const auto& lowest) { return std::ranges::count(lowest, 0) == DCTSIZE2; });
  }

  void read_rows(uint8_t** targets, int count) {
    if (!split_) return guarded([&] { read_scanlines(targets, count); });
    if (!split_->read_rows(targets, count)) fail_damaged(split_->painter().message());
  }

  void finish() {
    on_progress(reinterpret_cast<j_common_ptr>(&info));
    if (!succeeds([&] { jpeg_finish_decompress(&info); })) note_oddity(message());
  }

  // By a fault in the data that is being read: up to the next restart marker, if one can follow.
  int64_t rows_lost() const {
    if (has_scans_) return kAllRows;
    const int64_t band = int64_t{DCTSIZE} * info.max_v_samp_factor;
    if (has_ended_ || info.restart_interval == 0) return about.size.height - band * info.input_iMCU_row;
    return band * ((info.restart_interval + info.MCUs_per_row - 1) / info.MCUs_per_row);
  }

  bool means_loss(int code) const {
    // An arithmetic decoder takes any end for that of its data.
    if (code == JWRN_JPEG_EOF) return info.arith_code != 0 && info.input_iMCU_row < info.total_iMCU_rows;
    return code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM;
  }

  static void on_progress(j_common_ptr common) {
    auto& self = static_cast<JpegDecoder&>(of(common));
    if (self.has_ended_ || self.is_rest_lost_ || self.info.src->bytes_in_buffer >= self.unwritten_bytes_)
      return;
    self.is_rest_lost_ = true;
    self.note_loss(self.rows_lost() + int64_t{DCTSIZE} * self.info.max_v_samp_factor,
                   "the file ends in zeros");
  }

  void on_warning(int code) override {
    if (code == JWRN_NOT_SEQUENTIAL) return;  // a wrong field that is never used
    // libjpeg makes up an end marker as often as it is asked. Pillow does so once.
    if (code == JWRN_JPEG_EOF && std::exchange(has_ended_, true)) leave();
    // Many cameras leave stray bytes between the headers.
    if (about.size.pixels() == 0 || is_rest_lost_) return;
    if (!means_loss(code)) return note_oddity(message());
    note_loss(rows_lost(), has_ended_ ? kEndsEarly : message());
    is_rest_lost_ = has_ended_ || info.restart_interval == 0;
  }

  Bytes file_;
  jpeg_progress_mgr progress_{};
  size_t unwritten_bytes_ = 0;  // at the end of the file
  bool is_started_ = false;
  bool has_scans_ = false;  // more than one
  bool has_ended_ = false;
  bool is_rest_lost_ = false;
  bool is_unreadable_ = false;  // it ends in the header of a later scan, and is black, as in Pillow
  std::optional<SampleLayout> cmyk_;
  std::optional<SplitJpeg> split_;  // last, since its thread uses the others
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(Bytes file, Background) { return std::make_unique<JpegDecoder>(file); }

}  // namespace shmt::image
