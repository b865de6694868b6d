#pragma once

#include <optional>
#include <string>
#include <utility>

#include "libshm/base/error.hpp"

namespace shmt::audio {

// Counts the packets that a decoder rejects or patches up. They are damage if good sound lies on both sides
// of them, or if they are more than a partial frame at either end explains.
class Flaws {
 public:
  // `is_sound` unless it may be junk that the demuxer could not tell from a packet.
  void add_bad(const std::string& sign, double seconds, bool is_sound) {
    if (!first_) first_ = text("near {:.2f} s ({})", seconds, sign);
    ++pending_;
    if (is_sound && ++pending_sound_ > kPartialPackets) confirm();
  }

  // A stream that can be joined anywhere `may_start_badly`.
  void add_good(bool may_start_badly) {
    if (!has_good_ && may_start_badly && packets_ == 0) {
      pending_ = 0;
      first_.reset();
    }
    has_good_ = true;
    pending_sound_ = 0;
    confirm();
  }

  // The latest bad packets turn out not to be the file's last.
  void confirm() { packets_ += std::exchange(pending_, 0); }

  bool is_damaged() const { return packets_ > 0; }
  // Where the first was and what was wrong with it, also if it is harmless.
  const std::optional<std::string>& first() const { return first_; }
  std::string describe() const {
    return text("{} packet(s) are lost or flawed, the first {}", packets_, first_.value_or(""));
  }

 private:
  static constexpr int kPartialPackets = 2;

  std::optional<std::string> first_;
  int64_t packets_ = 0;
  int64_t pending_ = 0;
  int64_t pending_sound_ = 0;
  bool has_good_ = false;
};

}  // namespace shmt::audio
