#include "tools/precompute/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"

namespace shmt::precompute {
namespace {

constexpr uint64_t kBarInterval = 100 * kMillisecond;
constexpr uint64_t kLineInterval = 10 * kSecond;
constexpr int kMaxBarWidth = 30;

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  return text("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string prefix, uint64_t total, uint64_t quiet_ns)
    : prefix_(std::move(prefix)),
      total_(total),
      start_ns_(now_ns()),
      next_ns_(start_ns_ + quiet_ns),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() { erase_bar(); }

void Progress::update(uint64_t done) {
  const uint64_t now = now_ns();
  if (now < next_ns_ || total_ == 0) return;
  next_ns_ = now + (on_terminal_ ? kBarInterval : kLineInterval);

  const double share = static_cast<double>(done) / static_cast<double>(total_);
  std::string status = text("{}/{} files ({}%)", done, total_, done * 100 / total_);
  if (done > 0) {
    const double rate = static_cast<double>(done) / to_seconds(now - start_ns_);
    status += text(", {:.1f}/s, {} left", rate, clock_time(static_cast<double>(total_ - done) / rate));
  }
  if (!on_terminal_) return print(status);

  // A line that wraps cannot be drawn over.
  const int columns = terminal_width() - 1;
  const int width =
      std::clamp(columns - static_cast<int>(prefix_.size() + status.size()) - 3, 0, kMaxBarWidth);
  const std::string filled(static_cast<size_t>(share * width), '#');
  const std::string line =
      text("{}[{}{}] {}", prefix_, filled, std::string(width - filled.size(), ' '), status);
  std::fputs(text("\r{}\x1b[K", line.substr(0, columns)).c_str(), stderr);
  bar_shown_ = true;
}

void Progress::print(const std::string& line) {
  erase_bar();
  std::fputs((prefix_ + line + "\n").c_str(), stderr);
}

void Progress::erase_bar() {
  if (std::exchange(bar_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace shmt::precompute
