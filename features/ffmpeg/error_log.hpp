#pragma once

#include <cstdarg>
#include <optional>
#include <string>

namespace shmt::ffmpeg {

// Keeps the first error that FFmpeg logs on this thread while the object lives. Demuxers and decoders report
// much of the damage that they work around in no other way. Of nested logs, only the innermost listens.
class ErrorLog {
 public:
  // With a `speaker`, one of FFmpeg's contexts, only what that logs is kept.
  explicit ErrorLog(const void* speaker = nullptr);
  ~ErrorLog();
  ErrorLog(const ErrorLog&) = delete;
  ErrorLog& operator=(const ErrorLog&) = delete;

  // One printable line.
  const std::optional<std::string>& first() const { return first_; }

 private:
  static void on_log(void* speaker, int level, const char* pattern, va_list args);

  const void* speaker_;
  std::optional<std::string> first_;
  ErrorLog* outer_;
};

// The text for one of FFmpeg's error codes.
std::string error_text(int code);

}  // namespace shmt::ffmpeg
