#pragma once

#include "features/ffmpeg/handles.hpp"
#include "features/video/headers/packet_traits.hpp"

namespace shmt::video {

// A recording of a broadcast, or a piece that was cut from a longer video, starts with pictures that refer to
// others which it never had. That is no damage.
class StreamStart {
 public:
  // For each packet, in the file's order.
  void add(const AVPacket& packet, int64_t pts, const PacketTraits& traits, bool is_shown, bool is_h264) {
    const int64_t number = packets_++;
    if ((packet.flags & AV_PKT_FLAG_KEY) != 0 && ++keyframes_ == 1) {
      key_pts_ = pts;
      is_noisy_ = is_h264 && (traits.noisy_entry || !traits.entry);
      unsure_packets_ = first_keyframe_ = number;
      return;
    }
    if (keyframes_ > 1) return;
    // The tool that made the cut may have changed the timestamps of such pictures.
    const bool is_earlier = (pts != AV_NOPTS_VALUE && pts < key_pts_) || traits.leading ||
                            (traits.bidirectional && (!is_h264 || is_noisy_));
    is_leading_ = is_leading_ && (keyframes_ == 0 || is_earlier);
    if (is_leading_) leading_packets_ = number + 1;
    if (is_leading_ && is_shown) ++lost_frames_;
    if (keyframes_ == 1 && (is_leading_ || is_noisy_)) unsure_packets_ = number + 1;
  }

  // How many packets a decoder may complain of, from the first on.
  int64_t unsure_packets() const { return unsure_packets_; }
  // Whether a packet's picture comes before the first keyframe, in a stream that does not start with one.
  bool is_guesswork(int64_t packet) const {
    return first_keyframe_ > 0 && packet != first_keyframe_ && packet < leading_packets_;
  }
  // The frames that are shown before the first keyframe.
  int64_t lost_frames() const { return keyframes_ > 0 ? lost_frames_ : 0; }

 private:
  int64_t packets_ = 0;
  int64_t keyframes_ = 0;
  int64_t key_pts_ = AV_NOPTS_VALUE;
  bool is_leading_ = true;
  bool is_noisy_ = false;
  int64_t unsure_packets_ = 0;
  int64_t first_keyframe_ = 0;
  int64_t leading_packets_ = 0;
  int64_t lost_frames_ = 0;
};

}  // namespace shmt::video
