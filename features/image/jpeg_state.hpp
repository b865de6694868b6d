// One of libjpeg's decompressors, and the way back from its errors.
#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>

// libjpeg's headers need the standard ones to come first.
#include <jpeglib.h>

#include "features/image/exif.hpp"
#include "libshm/base/owned.hpp"

namespace shmt::image {

class SplitJpeg;

class JpegState {
 public:
  JpegState() {
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr common) { of(common).leave(); };
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level < 0) of(common).on_warning(common->err->msg_code);
    };
    info.client_data = this;
  }
  JpegState(const JpegState&) = delete;
  JpegState& operator=(const JpegState&) = delete;
  virtual ~JpegState() = default;

  static JpegState& of(j_common_ptr common) { return *static_cast<JpegState*>(common->client_data); }

  // libjpeg leaves by a long jump, so `calls` must hold nothing that has a destructor.
  template <typename Calls>
  bool succeeds(const Calls& calls) {
    if (setjmp(escape_) != 0) return false;
    calls();
    return true;
  }

  // Of the latest error or warning.
  const char* message() {
    errors_.format_message(common(), message_.data());
    return message_.data();
  }

  // These are for `calls`.
  void open(Bytes file) {
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, file.data(), file.size());
  }
  void read_scanlines(uint8_t** rows, int count) {
    for (JDIMENSION done = 0; done < static_cast<JDIMENSION>(count);)
      done += jpeg_read_scanlines(&info, rows + done, count - done);
  }

  jpeg_decompress_struct info{};
  SplitJpeg* split = nullptr;  // which it is one half of

 protected:
  virtual void on_warning(int /*code*/) {}
  [[noreturn]] void leave() { std::longjmp(escape_, 1); }

 private:
  j_common_ptr common() { return reinterpret_cast<j_common_ptr>(&info); }

  jpeg_error_mgr errors_{};
  Owned<jpeg_decompress_struct, jpeg_destroy_decompress> owner_{&info};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace shmt::image
