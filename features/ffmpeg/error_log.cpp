#include "features/ffmpeg/error_log.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>
#include <utility>

#include "features/ffmpeg/handles.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::ffmpeg {
namespace {

thread_local ErrorLog* listener = nullptr;

// Many cameras and encoders write notes beside the picture that a decoder cannot parse, and does not need.
bool is_about_notes(std::string_view pattern) {
  return std::ranges::any_of(std::array{"SEI", "in buffering period", "APP fields"},
                             [&](const char* word) { return pattern.find(word) != pattern.npos; });
}

}  // namespace

void ErrorLog::on_log(void* speaker, int level, const char* pattern, va_list args) {
  if (level > AV_LOG_ERROR || listener == nullptr || listener->first_ || is_about_notes(pattern)) return;
  if (listener->speaker_ != nullptr && listener->speaker_ != speaker) return;
  std::array<char, 200> buffer{};
  std::vsnprintf(buffer.data(), buffer.size(), pattern, args);
  const std::string_view line = buffer.data();
  listener->first_ = printable(line.substr(0, line.find_last_not_of(" .\n") + 1));
}

ErrorLog::ErrorLog(const void* speaker) : speaker_(speaker), outer_(std::exchange(listener, this)) {
  static std::once_flag once;
  std::call_once(once, av_log_set_callback, on_log);  // which takes the whole process's log off stderr
}

ErrorLog::~ErrorLog() { listener = outer_; }

std::string error_text(int code) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> buffer{};
  return av_make_error_string(buffer.data(), buffer.size(), code);
}

}  // namespace shmt::ffmpeg
