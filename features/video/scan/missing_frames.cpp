#include <algorithm>

#include "features/ffmpeg/layouts.hpp"
#include "features/ffmpeg/losses.hpp"
#include "features/ffmpeg/ogg_pages.hpp"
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

// Some demuxers pass over a loss without a word, and it shows only against the header.
std::optional<std::string> compare_with_header(Source& source, int64_t packets, double last_frame,
                                               double rate) {
  const AVFormatContext& format = source.input().format();
  const AVStream& stream = source.stream();
  if (source.reports_truncation()) return std::nullopt;

  const bool is_avi = source.is_avi();
  if (const int listed = avformat_index_get_entries_count(&stream); is_avi && packets < listed) {
    return text("only {} of the {} packets in its index were found", packets, listed);
  }
  // An MXF's clock counts frames, and none may be left out.
  if (source.input().is_format("mxf") && av_cmp_q(av_inv_q(stream.time_base), stream.r_frame_rate) == 0 &&
      packets + 1 < stream.duration &&
      last_frame / av_q2d(stream.time_base) > static_cast<double>(packets + 1)) {
    return text("only {} of its {} frames were found", packets, stream.duration);
  }
  // FFmpeg fits an AVI's duration to the size of the file, but leaves its frame count alone.
  if (!is_avi && format.duration_estimation_method != AVFMT_DURATION_FROM_STREAM) return std::nullopt;
  const double promised =
      is_avi ? ffmpeg::stated_avi_seconds(stream) : static_cast<double>(format.duration) / AV_TIME_BASE;
  const double found = last_frame + 1 / rate;
  const double least = promised - std::max(0.05, 1.5 / rate);  // headers round
  if (found >= least) return std::nullopt;
  // A duration is that of the whole file, whose sound may outlast the video.
  if (!is_avi && format.nb_streams > 1 && end_of_longest_stream(source.fd()) >= least) return std::nullopt;
  return text("it ends early, after {:.2f} of {:.2f} s", found, promised);
}

}  // namespace

std::optional<std::string> describe_missing_frames(Source& source, int64_t packets,
                                                   std::optional<double> last_frame, double rate) {
  if (source.input().is_format("ogg")) {
    FileBytes file(source.fd());
    const ffmpeg::OggPages pages = ffmpeg::walk_ogg_pages(file);
    return pages.cut ? text("{}, after {} frames", *pages.cut, packets) : pages.hole;
  }
  if (source.input().is_format("apng")) {
    FileBytes file(source.fd());
    if (ffmpeg::apng_breaks_off(file)) return text("it ends early, after about {} frames", packets);
  }
  if (source.input().trouble()) {
    if (auto loss = ffmpeg::find_loss(source.fd(), source.stream())) return loss;
  }
  if (source.input().is_format("asf")) {  // whose duration may be too long
    FileBytes file(source.fd());
    return ffmpeg::find_lost_asf_packets(file);
  }
  if (source.input().is_format("gif")) {
    FileBytes file(source.fd());
    if (ffmpeg::gif_breaks_off(file)) return text("it ends early, after {} frames", packets);
  }
  return last_frame ? compare_with_header(source, packets, *last_frame, rate) : std::nullopt;
}

}  // namespace shmt::video
