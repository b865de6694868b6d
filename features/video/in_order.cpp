#include "features/video/in_order.hpp"

#include <algorithm>

#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/video/bitstream.hpp"
#include "features/video/limits.hpp"
#include "features/video/painter.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {
namespace {

// Some decoders ignore a packet's discard flag, but all pass its timestamp on.
constexpr int64_t kDiscardedPts = INT64_MIN + 1;

struct Pass {
  int64_t frames = 0;
  bool frame_for_each_packet = false;  // whether the stream is of a kind that should give one
  std::optional<std::string> error;
  Orientation orientation;
};

// Paints the frames of `sampling`, if there is one, and stops once it has `enough` frames.
Pass decode_pass(const Job& job, const std::optional<Sampling>& sampling, int64_t enough) {
  Source source(job.fd, Source::Probing::kAlways);
  AVCodecParameters& codec = *source.stream().codecpar;
  codec.video_delay = std::max(codec.video_delay, job.timeline.codec->video_delay);
  const ffmpeg::Decoder decoder = ffmpeg::open_decoder(source.stream());
  std::optional<Canvas> canvas;
  std::optional<Painter> painter;
  Pass pass;
  pass.frame_for_each_packet =
      Bitstream::is_known(codec.codec_id) && codec.field_order <= AV_FIELD_PROGRESSIVE;

  const std::function take = [&](const AVFrame& frame) {
    if (frame.pts == kDiscardedPts) return;
    if (!pass.error && ffmpeg::is_damaged(frame)) pass.error = "a frame is incomplete";
    if (sampling && !canvas) {
      painter.emplace(canvas.emplace(job, *sampling, frame), sampling->frames);
      pass.orientation = canvas->orientation;
    }
    if (painter) painter->paint(frame, pass.frames);
    ++pass.frames;
  };

  const ffmpeg::Packet packet = ffmpeg::make_packet();
  const ffmpeg::Frame frame = ffmpeg::make_frame();
  for (bool more = true; more && pass.frames < enough;) {
    more = source.input().read(*packet);
    if ((packet->flags & AV_PKT_FLAG_DISCARD) != 0) packet->pts = kDiscardedPts;
    const ffmpeg::ErrorLog log;
    const int code = ffmpeg::decode(*decoder, more ? packet.get() : nullptr, *frame, take);
    if (!pass.error) pass.error = log.first();
    if (!pass.error && code < 0) pass.error = ffmpeg::error_text(code);
  }
  return pass;
}

// A guess may be too low for the recipe although the video is not.
std::optional<Sampling> sample_guess(const Job& job) {
  try {
    return sample_frames(job.recipe, job.timeline.expected_frames, job.timeline.rate);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<std::string> describe_damage(const Timeline& timeline, const Pass& pass) {
  std::vector<std::string> warnings;
  if (timeline.damage) {
    warnings.push_back(text("the file ends early or is damaged ({}); the {} frames that decode were sampled",
                            *timeline.damage, pass.frames));
  }
  if (pass.error) {
    warnings.push_back(
        text("the decoder met damaged data ({}); frames may be missing or flawed", *pass.error));
  }
  if (warnings.empty() && pass.frame_for_each_packet && pass.frames < timeline.shown_packets) {
    warnings.push_back(
        text("only {} of the video's {} frames can be decoded", pass.frames, timeline.shown_packets));
  }
  return warnings;
}

}  // namespace

Report decode_in_order(const Job& job) {
  // The sample depends on the number of frames, which only decoding tells. A right guess saves the second
  // pass.
  const std::optional<Sampling> guess = sample_guess(job);
  const Pass pass = decode_pass(job, guess, kMaxSourceFrames);
  if (pass.frames == 0) {
    fail(SHMT_BAD_MEDIA, "no frame of the video can be decoded: {}",
         pass.error.value_or(job.timeline.damage.value_or("the stream holds no complete picture")));
  }
  Report report{sample_frames(job.recipe, pass.frames, job.timeline.rate), pass.frames, pass.orientation,
                describe_damage(job.timeline, pass)};
  if (!guess || guess->frames != report.sampling.frames || guess->fps != report.sampling.fps) {
    const int64_t needed = report.sampling.frames.back() + 1;
    const Pass second = decode_pass(job, report.sampling, needed);
    if (second.frames < needed) fail(SHMT_BAD_MEDIA, "the file changed while it was read (try again)");
    report.orientation = second.orientation;
  }
  return report;
}

}  // namespace shmt::video
