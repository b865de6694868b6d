#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <functional>

namespace shmt {

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;
// Over a century, and small enough to add to a time.
inline constexpr uint64_t kForever = uint64_t{1} << 62;

// CLOCK_MONOTONIC, which all processes share and which the vDSO reads without a system call.
inline uint64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * kSecond + static_cast<uint64_t>(now.tv_nsec);
}

// For policies, whose tests move the time by hand.
using Clock = std::function<uint64_t()>;

inline double to_seconds(uint64_t ns) { return static_cast<double>(ns) / kSecond; }

// Saturates at kForever, and keeps a positive time positive. `seconds` must be at least 0.
inline uint64_t to_ns(double seconds) {
  if (seconds == 0) return 0;
  return static_cast<uint64_t>(std::clamp(seconds * kSecond, 1.0, static_cast<double>(kForever)));
}

}  // namespace shmt
