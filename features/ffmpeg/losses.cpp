#include "features/ffmpeg/losses.hpp"

extern "C" {
#include <libavutil/crc.h>
}

#include <algorithm>
#include <span>
#include <vector>

#include "features/ffmpeg/error_log.hpp"
#include "features/ffmpeg/input.hpp"
#include "features/ffmpeg/layouts.hpp"
#include "features/ffmpeg/mp3.hpp"
#include "features/ffmpeg/tracks.hpp"
#include "features/ffmpeg/transport_stream.hpp"

namespace shmt::ffmpeg {
namespace {

// Beside its last packet, a file may lack this much: headers round, and count an encoder's delay.
constexpr double kRoundingSeconds = 0.1;

double seconds_of(int64_t ticks, const AVStream& stream) {
  return static_cast<double>(ticks) * av_q2d(stream.time_base);
}

// Nothing is probed, so no duration here is FFmpeg's guess.
double stated_seconds(const Input& input) {
  const AVFormatContext& format = input.format();
  double longest = format.duration > 0 ? static_cast<double>(format.duration) / AV_TIME_BASE : 0;
  for (const AVStream* stream : streams_of(format)) {
    const AVMediaType type = stream->codecpar->codec_type;
    if (input.is_format("avi")) {
      if (type == AVMEDIA_TYPE_VIDEO || format.nb_streams == 1)
        longest = std::max(longest, stated_avi_seconds(*stream));
    } else if (input.is_format("caf")) {
      longest = seconds_of(std::max<int64_t>(stream->nb_frames, 0), *stream);
    } else if (format.duration <= 0 && stream->duration > 0) {
      longest = std::max(longest, seconds_of(stream->duration, *stream));
    }
  }
  return longest;
}

std::optional<std::string> find_cut_in_index(const Input& input) {
  for (AVStream* stream : streams_of(input.format())) {
    const int listed = avformat_index_get_entries_count(stream);
    const auto entry = [&](int number) { return *avformat_index_get_entry(stream, number); };
    int whole = listed;
    while (whole > 0 && input.lies_past_end(entry(whole - 1))) --whole;
    if (listed - whole < 2) continue;
    const double lost =
        seconds_of(entry(listed - 1).timestamp, *stream) - seconds_of(entry(whole).timestamp, *stream);
    if (lost > kRoundingSeconds)
      return text("it ends early, without the last {} of {} packets, or {:.2f} s", listed - whole, listed,
                  lost);
  }
  return std::nullopt;
}

// A FLAC frame ends with its checksum, so that of the whole is 0. The parser may have dropped what follows.
bool is_whole_last_flac_frame(FileBytes& file, const AVPacket& packet) {
  if (packet.size == 0 || av_crc(av_crc_get_table(AV_CRC_16_ANSI), 0, packet.data, packet.size) != 0)
    return false;
  std::vector<uint8_t> last(packet.size);
  file.read(file.size() - packet.size, last.data(), packet.size);
  return std::ranges::equal(last, std::span(packet.data, last.size()));
}

// One pass over the packets of all streams.
class PacketWalk {
 public:
  PacketWalk(Input& input, FileBytes& file, int wanted)
      : input_(input), file_(file), format_(input.format()), wanted_(wanted) {
    const Packet packet = make_packet();
    for (int code = 0; code >= 0 || code == AVERROR(EAGAIN); av_packet_unref(packet.get())) {
      const ErrorLog log(&format_);
      code = av_read_frame(&format_, packet.get());
      if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
      if (!sign_) sign_ = log.first();
      if (code >= 0) add(*packet);
      if (code < 0 && code != AVERROR(EAGAIN) && code != AVERROR_EOF && !is_at_end())
        gave_up_ = error_text(code);
    }
  }

  std::optional<std::string> loss() const {
    if (holes_ > 0)
      return text("{}, and {:.2f} s are missing at {} place(s)", first_hole_, lost_seconds_, holes_);
    const double stated = stated_seconds(input_);
    if (stated == 0 && gave_up_) {
      if (input_.is_format("wv") && !file_.find("wvpk", avio_tell(format_.pb))) return std::nullopt;
      return text("its last {} bytes, after {:.2f} s, cannot be read ({})",
                  avio_size(format_.pb) - avio_tell(format_.pb), end_, sign_.value_or(*gave_up_));
    }
    if (stated - end_ <= kRoundingSeconds + last_step_) return std::nullopt;
    // The duration of an ASF file can count a late stream's delay twice. Its size tells of a cut.
    if (input_.is_format("asf") && !gave_up_) return std::nullopt;
    // Editors cut MP3 and FLAC between two frames and leave the header, whereas an upload stops anywhere.
    if (ends_as_whole_flac_ || (end_ > 0 && mp3_end_.is_whole(stated / end_ - 1))) return std::nullopt;
    return text("it ends early, after {:.2f} of {:.2f} s", end_, stated);
  }

 private:
  bool is_at_end() const { return format_.pb->eof_reached != 0; }

  void add(const AVPacket& packet) {
    const AVStream& stream = *format_.streams[packet.stream_index];
    const bool is_corrupt = (packet.flags & AV_PKT_FLAG_CORRUPT) != 0;
    if (is_corrupt && packet.stream_index == wanted_ && !sign_) sign_ = "a packet is incomplete";
    if (packet.stream_index == wanted_ && input_.is_format("mp3")) mp3_end_.add(packet);
    if (packet.stream_index == wanted_ && input_.is_format("flac"))
      ends_as_whole_flac_ = is_at_end() && is_whole_last_flac_frame(file_, packet);

    const int64_t ticks = packet.pts != AV_NOPTS_VALUE ? packet.pts : packet.dts;
    if (ticks == AV_NOPTS_VALUE) return;
    const double time = seconds_of(ticks, stream), length = seconds_of(packet.duration, stream);
    ends_.resize(format_.nb_streams);
    std::optional<double>& stream_end = ends_[packet.stream_index];
    // Junk can look like a new stream, and at the end a parser gives out what it had held.
    if (sign_ && !is_corrupt && (stream_end || packet.stream_index == wanted_) && !is_at_end())
      note_hole(stream_end.value_or(0), time);
    if (time + length > end_) {
      last_step_ = length > 0 ? length : time - stream_end.value_or(time);
      end_ = time + length;
    }
    stream_end = std::max(stream_end.value_or(0), time + length);
  }

  void note_hole(double from, double to) {
    if (holes_++ == 0) first_hole_ = text("data is lost near {:.2f} s ({})", from, *sign_);
    lost_seconds_ += std::max(to - from, 0.0);
    sign_.reset();
  }

  Input& input_;
  FileBytes& file_;
  AVFormatContext& format_;
  int wanted_;
  std::optional<std::string> sign_;  // of trouble that no good packet has followed yet
  std::optional<std::string> gave_up_;
  int holes_ = 0;
  std::string first_hole_;
  double lost_seconds_ = 0;
  std::vector<std::optional<double>> ends_;  // of each stream so far
  double end_ = 0;                           // of the longest
  double last_step_ = 0;
  Mp3End mp3_end_;
  bool ends_as_whole_flac_ = false;
};

}  // namespace

double stated_avi_seconds(const AVStream& stream) {
  constexpr int64_t kPlaceholder = 1 << 30;  // which FFmpeg writes to a pipe
  return stream.nb_frames == kPlaceholder ? 0 : seconds_of(stream.nb_frames, stream);
}

std::optional<std::string> find_loss(int fd, const AVStream& stream) {
  constexpr int64_t kLastPacketBytes = 4096;
  Input input(fd);
  if (input.is_format("ogg")) return std::nullopt;
  if (const int64_t lacking = input.lacking_bytes(); lacking > kLastPacketBytes)
    return text("it ends early, and lacks {} of {} bytes", lacking, lacking + avio_size(input.format().pb));
  if (const auto unit = input.transport_packet_size()) return check_continuity(fd, *unit, stream.id).loss;
  FileBytes file(fd);
  std::optional<std::string> loss = PacketWalk(input, file, stream.index).loss();
  if (!loss && input.is_format("asf")) loss = find_lost_asf_packets(file);
  return loss ? loss : find_cut_in_index(input);
}

}  // namespace shmt::ffmpeg
