#include "features/video/scan/timeline.hpp"

#include <unistd.h>

#include <algorithm>

#include "features/ffmpeg/versions.hpp"
#include "features/video/headers/bitstream.hpp"
#include "features/video/limits.hpp"
#include "features/video/scan/avi_order.hpp"
#include "features/video/scan/source.hpp"
#include "features/video/scan/timing.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {
namespace {

class Scanner {
 public:
  Scanner(Source& source, bool keep_extents)
      : source_(source), timing_(source), keep_extents_(keep_extents) {}

  void add(const AVPacket& packet, const CodedPicture& picture) {
    if (std::ssize(timeline_.pts) == kMaxSourceFrames) {
      fail(SHMT_BAD_MEDIA, "the video has more than {} frames, the limit (split the file)", kMaxSourceFrames);
    }
    const PacketTraits& traits = picture.traits;
    const bool first = timeline_.pts.empty();
    const bool shown = !traits.hidden && (packet.flags & AV_PKT_FLAG_DISCARD) == 0;
    if (traits.entry) add_entry(picture);
    if (!first && traits.parameter_sets) headers_change_ = true;
    if (!first && av_packet_get_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, nullptr) != nullptr)
      orderly_ = false;

    if (picture.pts == AV_NOPTS_VALUE || traits.packed_offset > 0) {
      orderly_ = false;
    } else if (!traits.hidden) {
      note_order(picture.pts);
    }
    if (shown) timing_.add(packet);
    timeline_.start.add(packet, picture.pts, traits, shown,
                        source_.stream().codecpar->codec_id == AV_CODEC_ID_H264);
    if (keep_extents_) {
      timeline_.offsets.push_back(picture.offset);
      timeline_.sizes.push_back(picture.size);
    }
    last_is_partial_ = shown && (packet.flags & AV_PKT_FLAG_CORRUPT) != 0;
    timeline_.pts.push_back(picture.pts);
    timeline_.shown.push_back(shown);
    timeline_.shown_packets += shown ? 1 : 0;
  }

  Timeline finish() && {
    const AVStream& stream = source_.stream();
    if (timeline_.reorder_depth == kImpossibleReorderDepth) {
      orderly_ = false;
      timeline_.reorder_depth = 0;
    }
    describe_stream(stream);
    timeline_.trouble = source_.input().trouble();
    const std::optional<double> last_time = timing_.last_time();
    timeline_.clock = std::move(timing_).finish(count_decodable(), timeline_.trouble.has_value());
    const double rate = timeline_.clock.rate();
    check_duration(static_cast<double>(timeline_.shown_packets) / rate);
    timeline_.damage = describe_missing_frames(source_, std::ssize(timeline_.pts), last_time, rate);

    timeline_.trusted = orderly_ && !timeline_.trouble && !timeline_.damage &&
                        Bitstream::is_known(stream.codecpar->codec_id) && !timeline_.entries.empty() &&
                        timeline_.entries.front().packet == 0 && order_frames();
    return std::move(timeline_);
  }

 private:
  void add_entry(const CodedPicture& picture) {
    if (picture.pts <= last_pts_) {
      orderly_ = false;
    } else if (picture.traits.parameter_sets ||
               !headers_change_) {  // else its headers may lie in a skipped packet
      timeline_.entries.push_back({std::ssize(timeline_.pts), picture.pts, picture.offset});
    }
  }

  void note_order(int64_t pts) {
    if (pts < last_pts_) {
      const auto recent =
          timeline_.pts.end() - std::min<int64_t>(kImpossibleReorderDepth, std::ssize(timeline_.pts));
      const auto overtaken =
          std::count_if(recent, timeline_.pts.end(), [&](int64_t other) { return other > pts; });
      timeline_.reorder_depth = std::max(timeline_.reorder_depth, static_cast<int>(overtaken));
    }
    last_pts_ = std::max(last_pts_, pts);
  }

  // False if two frames share a timestamp, or if one lies before the first entry.
  bool order_frames() {
    std::vector<uint32_t> packets;
    packets.reserve(timeline_.shown_packets);
    for (uint32_t packet = 0; packet < timeline_.pts.size(); ++packet) {
      if (timeline_.shown[packet]) packets.push_back(packet);
    }
    const auto pts_of = [&](uint32_t packet) { return timeline_.pts[packet]; };
    std::ranges::sort(packets, {}, pts_of);
    if (packets.empty() || pts_of(packets.front()) < timeline_.entries.front().pts) return false;
    if (std::ranges::adjacent_find(packets, {}, pts_of) != packets.end()) return false;
    timeline_.packets = std::move(packets);
    return true;
  }

  void describe_stream(const AVStream& stream) {
    timeline_.track = source_.track();
    timeline_.time_base = stream.time_base;
    timeline_.orientation = orientation_of(ffmpeg::display_matrix(stream));
    timeline_.codec.reset(ffmpeg::allocated(avcodec_parameters_alloc()));
    AVCodecParameters& codec = *timeline_.codec;
    if (avcodec_parameters_copy(&codec, stream.codecpar) < 0) throw std::bad_alloc();
    // Told how far frames are reordered, the H.264 decoder need not find out by dropping one.
    if (codec.codec_id == AV_CODEC_ID_H264)
      codec.video_delay = std::max(codec.video_delay, timeline_.reorder_depth);
  }

  // Decoders drop what comes before the first entry.
  Timing::Decodable count_decodable() const {
    const Timeline::Entry start =
        timeline_.entries.empty() ? Timeline::Entry{0, INT64_MIN} : timeline_.entries.front();
    int64_t frames = 0;
    for (size_t packet = start.packet; packet < timeline_.pts.size(); ++packet) {
      const int64_t pts = timeline_.pts[packet];
      if (timeline_.shown[packet] && (pts == AV_NOPTS_VALUE || pts >= start.pts)) ++frames;
    }
    return {.frames = last_is_partial_ && frames > 0 ? frames - 1 : frames,
            .lost_at_start = timeline_.shown_packets - frames};
  }

  Source& source_;
  Timeline timeline_;
  Timing timing_;
  bool keep_extents_;
  bool orderly_ = true;
  bool headers_change_ = false;
  bool last_is_partial_ = false;
  int64_t last_pts_ = INT64_MIN;
};

// For a packet whose payload was not fetched. Only keyframes are looked into, and mostly their start tells.
PacketTraits inspect_listed(int fd, const AVPacket& packet, Bitstream& bitstream) {
  constexpr int kStartBytes = 4096;
  if ((packet.flags & AV_PKT_FLAG_KEY) == 0) return {.hidden = packet.size == 0};
  const auto inspect_first = [&](int bytes) {
    const ssize_t count = pread(fd, packet.data, bytes, packet.pos);
    if (count < 0) fail_errno("cannot read the file");
    return bitstream.inspect({packet.data, static_cast<size_t>(count)});
  };
  const PacketTraits traits = inspect_first(std::min(packet.size, kStartBytes));
  return traits.entry || packet.size <= kStartBytes ? traits : inspect_first(packet.size);
}

}  // namespace

size_t Timeline::entry_for(int64_t frame) const {
  return std::ranges::upper_bound(entries, pts[packets[frame]], {}, &Entry::pts) - entries.begin() - 1;
}

Timeline scan(Source& source) {
  Scanner scanner(source, source.has_packet_table() || AviOrder::is_needed(source));
  const ffmpeg::Packet packet = ffmpeg::make_packet();
  Bitstream bitstream(*source.stream().codecpar);
  const auto add_in_place = [&](const PacketTraits& traits) {
    scanner.add(*packet, {traits, packet->pts, packet->pos, packet->size});
  };
  if (source.has_packet_table()) {
    while (source.input().read_without_payload(*packet))
      add_in_place(inspect_listed(source.fd(), *packet, bitstream));
  } else if (AviOrder::is_needed(source)) {
    AviOrder order(source);
    while (source.input().read(*packet)) scanner.add(*packet, order.place(*packet, bitstream));
  } else {
    while (source.input().read(*packet)) add_in_place(bitstream.inspect(*packet));
  }
  return std::move(scanner).finish();
}

}  // namespace shmt::video
