#include <algorithm>

#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/ffmpeg/versions.hpp"
#include "features/video/decode/job.hpp"
#include "features/video/headers/bitstream.hpp"
#include "features/video/limits.hpp"
#include "features/video/paint/painter.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {
namespace {

// Some decoders ignore a packet's discard flag, but all pass its timestamp on.
constexpr int64_t kDiscardedPts = INT64_MIN + 1;

struct Pass {
  int64_t frames = 0;
  bool frame_for_each_packet = false;    // whether the stream is of a kind that should give one
  std::optional<std::string> complaint;  // the decoder's first, which may be harmless
  std::optional<std::string> error;      // its first that is not
  int64_t bad_packets = 0;
  bool ends_badly = false;  // in a partial frame
  Orientation orientation;  // of the first frame
  Size upright;
  AVPixelFormat pixel_format = AV_PIX_FMT_NONE;
  std::vector<double> timestamps;  // of the frames that have one
};

using Paint = std::function<void(const AVFrame& frame, int64_t index)>;

// Stops once it has `enough` frames. Throws BadMedia if it finds none.
Pass decode_pass(int fd, const Timeline& timeline, int64_t enough, const Paint& paint) {
  Source source(fd, timeline.track, Source::Probing::kAlways);
  AVCodecParameters& codec = *source.stream().codecpar;
  codec.video_delay = std::max(codec.video_delay, timeline.codec->video_delay);
  const ffmpeg::Decoder decoder = ffmpeg::open_decoder(source.stream());
  Pass pass;
  pass.frame_for_each_packet = Bitstream::is_known(codec.codec_id) && codec.codec_id != AV_CODEC_ID_MPEG4 &&
                               codec.field_order <= AV_FIELD_PROGRESSIVE;

  int64_t patched_frames = 0;  // since the latest packet
  const std::function take = [&](const AVFrame& frame) {
    if (frame.pts == kDiscardedPts) return;
    if (ffmpeg::is_damaged(frame)) ++patched_frames;
    if (ffmpeg::is_interlaced(frame)) pass.frame_for_each_packet = false;
    if (pass.frames == 0) {
      pass.orientation = orientation_of(frame, timeline.orientation);
      pass.pixel_format = static_cast<AVPixelFormat>(frame.format);
      pass.upright = pass.orientation.apply(size_of(frame));
    }
    if (const int64_t ticks = source.is_avi() ? frame.best_effort_timestamp : frame.pts;
        ticks != AV_NOPTS_VALUE)
      pass.timestamps.push_back(static_cast<double>(ticks) * av_q2d(timeline.time_base));
    paint(frame, pass.frames++);
  };

  const ffmpeg::Packet packet = ffmpeg::make_packet();
  const ffmpeg::Frame frame = ffmpeg::make_frame();
  std::optional<std::string> latest;  // of the latest packet, which may turn out to be a last partial frame
  const auto count_latest = [&] {
    if (!latest) return;
    if (pass.bad_packets++ == 0) pass.error = latest;
    latest.reset();
  };
  // Where others wait for a keyframe, these decoders paint on grey.
  const bool guesses = codec.codec_id == AV_CODEC_ID_HEVC || codec.codec_id == AV_CODEC_ID_MPEG4;
  bool more = true;
  for (int64_t number = 0; more && pass.frames < enough; ++number) {
    more = source.input().read(*packet);
    if (more) count_latest();
    if ((packet->flags & AV_PKT_FLAG_DISCARD) != 0 || (guesses && timeline.start.is_guesswork(number)))
      packet->pts = kDiscardedPts;
    const ffmpeg::ErrorLog log;
    if (more) patched_frames = 0;
    const int code = ffmpeg::decode(*decoder, more ? packet.get() : nullptr, *frame, take);
    const auto complaint = log.first() || code >= 0 ? log.first() : ffmpeg::error_text(code);
    if (!pass.complaint) pass.complaint = complaint;
    if (!latest && number >= timeline.start.unsure_packets()) latest = complaint;
    if (!latest && patched_frames > 0) latest = "a frame is incomplete";
  }
  const bool may_end_badly = timeline.trouble || !source.reports_truncation();
  pass.ends_badly = latest && may_end_badly && patched_frames <= 1 && pass.frames > 1;
  if (!pass.ends_badly) count_latest();
  if (!pass.complaint) pass.complaint = latest;
  if (pass.frames == 0) {
    fail(SHMT_BAD_MEDIA, "no frame of the video can be decoded: {}",
         pass.complaint.value_or(timeline.damage.value_or("the stream holds no complete picture")));
  }
  return pass;
}

// Paints nothing if there is no sampling.
Pass paint_pass(const Job& job, const std::optional<Sampling>& sampling, int64_t enough) {
  std::optional<Canvas> canvas;
  std::optional<Painter> painter;
  return decode_pass(job.fd, job.timeline, enough, [&](const AVFrame& frame, int64_t index) {
    if (sampling && !canvas)
      painter.emplace(canvas.emplace(job.recipe, *sampling, size_of(frame),
                                     orientation_of(frame, job.timeline.orientation), job.output));
    if (painter) painter->paint(frame, index);
  });
}

// The guessed number of frames may be too low for the recipe although the true number is enough.
std::optional<Sampling> sample_guess(const Job& job) {
  try {
    return sample_frames(job.recipe, job.timeline.clock);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The clock that a whole pass has counted, or nothing if that confirms the timeline's guess.
std::optional<FrameClock> corrected_clock(const FrameClock& guess, const Pass& pass) {
  if (pass.frames == guess.frames()) return std::nullopt;
  const bool has_timestamps = guess.has_timestamps() && std::ssize(pass.timestamps) == pass.frames;
  return FrameClock(pass.frames, guess.rate(), has_timestamps ? pass.timestamps : std::vector<double>());
}

std::string describe_loss(const Timeline& timeline) {
  return "the file is damaged: " + timeline.damage.value_or("");
}

std::optional<std::string> describe_bad_frames(const Timeline& timeline, const Pass& pass) {
  const int64_t expected = timeline.shown_packets - timeline.start.lost_frames();
  if (pass.error) {
    return text("the decoder met damaged data in {} of the video's {} packets ({}), and gave {} frames",
                pass.bad_packets, timeline.pts.size(), *pass.error, pass.frames);
  }
  if (pass.frame_for_each_packet && pass.frames + (pass.ends_badly || timeline.trouble ? 1 : 0) < expected)
    return text("only {} of the video's {} frames can be decoded", pass.frames, expected);
  return std::nullopt;
}

std::vector<std::string> warnings_of(const Timeline& timeline, const Pass& pass, Damaged damaged) {
  std::vector<std::string> warnings;
  if (timeline.damage) warnings.push_back(describe_loss(timeline));
  if (const auto bad = describe_bad_frames(timeline, pass)) warnings.push_back(warn_or_refuse(damaged, *bad));
  if (!warnings.empty()) return warnings;
  if (const int64_t lost = timeline.start.lost_frames(); lost > 0 && pass.frames < timeline.shown_packets)
    warnings.push_back(
        text("the video starts between keyframes, so its first {} pictures are left out", lost));
  if (timeline.trouble || pass.ends_badly || (warnings.empty() && pass.complaint)) {
    warnings.push_back(
        text("the file is untidy: {}", timeline.trouble.value_or(pass.complaint.value_or(""))));
  }
  return warnings;
}

}  // namespace

Report decode_in_order(const Job& job) {
  if (job.timeline.damage) warn_or_refuse(job.damaged, describe_loss(job.timeline));  // before any decoding
  // The sample depends on the number of frames, which only decoding tells. A right guess saves the second
  // pass.
  const std::optional<Sampling> guess = sample_guess(job);
  const Pass pass = paint_pass(job, guess, kMaxSourceFrames);
  std::vector<std::string> warnings = warnings_of(job.timeline, pass, job.damaged);
  const std::optional<FrameClock> counted = corrected_clock(job.timeline.clock, pass);
  Report report{sample_frames(job.recipe, counted ? *counted : job.timeline.clock), counted, pass.orientation,
                std::move(warnings)};
  if (!guess || guess->frames != report.sampling.frames || guess->fps != report.sampling.fps) {
    const int64_t needed = std::ranges::max(report.sampling.frames) + 1;
    if (paint_pass(job, report.sampling, needed).frames < needed)
      fail(SHMT_BAD_MEDIA, "the file changed while it was read (try again)");
  }
  return report;
}

Survey survey_in_order(int fd, const Timeline& timeline) {
  const Pass pass = decode_pass(fd, timeline, kMaxSourceFrames, [](const AVFrame&, int64_t) {});
  return {pass.upright, corrected_clock(timeline.clock, pass), warnings_of(timeline, pass, Damaged::kUse),
          pass.pixel_format};
}

}  // namespace shmt::video
