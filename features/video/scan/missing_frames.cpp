#include <algorithm>

#include "features/video/scan/source.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {
namespace {

double end_of_longest_stream(int fd) {
  ffmpeg::Input input(fd);
  const ffmpeg::Packet packet = ffmpeg::make_packet();
  double end = 0;
  for (; av_read_frame(&input.format(), packet.get()) >= 0; av_packet_unref(packet.get())) {
    const double ticks = static_cast<double>(packet->pts) + static_cast<double>(packet->duration);
    end = std::max(end, ticks * av_q2d(input.format().streams[packet->stream_index]->time_base));
  }
  return end;
}

}  // namespace

std::optional<std::string> describe_missing_frames(Source& source, int64_t packets, double last_frame,
                                                   double rate) {
  const AVFormatContext& format = source.input().format();
  const AVStream& stream = source.stream();
  if (source.reports_truncation()) return std::nullopt;

  const bool is_avi = source.is_avi();
  if (const int listed = avformat_index_get_entries_count(&stream); is_avi && packets < listed) {
    return text("its index lists {} packets, and {} were found", listed, packets);
  }
  // FFmpeg fits an AVI's duration to the size of the file, but leaves its frame count alone.
  if (!is_avi && format.duration_estimation_method != AVFMT_DURATION_FROM_STREAM) return std::nullopt;
  const double promised = is_avi ? static_cast<double>(stream.nb_frames) * av_q2d(stream.time_base)
                                 : static_cast<double>(format.duration) / AV_TIME_BASE;
  const double found = last_frame + 1 / rate;
  const double least = promised - std::max(0.05, 1.5 / rate);  // headers round
  if (found >= least) return std::nullopt;
  // A duration is that of the whole file, whose sound may outlast the video.
  if (!is_avi && format.nb_streams > 1 && end_of_longest_stream(source.fd()) >= least) return std::nullopt;
  return text("its header promises {:.2f} s, and the video stops at {:.2f} s", promised, found);
}

}  // namespace shmt::video
