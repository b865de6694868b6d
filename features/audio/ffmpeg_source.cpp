#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "features/audio/source.hpp"
#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/ffmpeg/input.hpp"
#include "features/ffmpeg/tracks.hpp"
#include "libshm/base/error.hpp"

extern "C" {
#include <libswresample/swresample.h>
}

namespace shmt::audio {
namespace {

// In healthy files, an encoder's delay and padding put the stated length off by up to this many seconds or
// packets, and timestamps jitter by half as much.
constexpr double kSlackSeconds = 0.1;
constexpr int kSlackPackets = 3;
// How far a recorder's clock may run from its sample rate.
constexpr double kClockDrift = 0.002;

class FfmpegSource : public Source {
 public:
  FfmpegSource(int fd, const Framing& framing, const AudioRecipe& recipe)
      : Source(framing), input_(fd), aligns_(recipe.align) {
    input_.probe_streams();
    const std::optional<double> video_start = ffmpeg::start_of_video(input_.format());
    stream_ = &input_.select(AVMEDIA_TYPE_AUDIO, recipe.track);
    decoder_ = ffmpeg::open_decoder(*stream_);
    // Only a decoded frame tells the true format: HE-AAC has twice the rate that its header gives.
    frame_is_waiting_ = decode();
    rate = frame_is_waiting_ ? frame_->sample_rate : decoder_->sample_rate;
    const AVChannelLayout& layout = frame_is_waiting_ ? frame_->ch_layout : decoder_->ch_layout;
    channels = layout.nb_channels;
    if (av_channel_layout_copy(&first_format_->ch_layout, &layout) < 0) throw std::bad_alloc();
    if (states_its_length()) stated_frames = frames_in(seconds(stream_->duration));
    if (video_start && frame_is_waiting_ && frame_->pts != AV_NOPTS_VALUE)
      start = seconds(frame_->pts) - *video_start;
    if (aligns_) owed_frames_ = frames_in(start);
  }

  Block read(int64_t) override {
    while (true) {
      if (held_.frames == 0) held_ = next_block();
      if (held_.frames == 0) return {};
      if (owed_frames_ > 0) return silence();
      const int64_t early = std::min(-owed_frames_, held_.frames);
      owed_frames_ += early;
      const Block block = std::exchange(held_, {});
      if (early < block.frames) return block.slice(early, block.frames - early);
    }
  }

 private:
  double seconds(int64_t ticks) const { return static_cast<double>(ticks) * av_q2d(stream_->time_base); }
  int64_t frames_in(double time) const { return std::llround(std::clamp(time * rate, -1e17, 1e17)); }

  // To a track that starts after all that it has probed, FFmpeg gives the whole file's start and duration.
  bool states_its_length() const {
    constexpr double kLongestPrimingSeconds = 1;
    const bool starts_later = frame_is_waiting_ && frame_->pts != AV_NOPTS_VALUE &&
                              stream_->start_time != AV_NOPTS_VALUE &&
                              seconds(frame_->pts) - seconds(stream_->start_time) > kLongestPrimingSeconds;
    return stream_->duration > 0 && !starts_later &&
           input_.format().duration_estimation_method != AVFMT_DURATION_FROM_BITRATE;
  }

  Block silence() {
    constexpr int64_t kFramesAtOnce = 4096;
    const int64_t frames = std::min(owed_frames_, kFramesAtOnce);
    owed_frames_ -= frames;
    zeros_.resize(kFramesAtOnce * channels);
    return {zeros_.data(), frames, channels, true};
  }

  Block next_block() {
    while (std::exchange(frame_is_waiting_, false) || decode()) {
      check_timestamp();
      const Block block = interleave();
      position_ += block.frames;
      if (block.frames > 0) return block;
    }
    if (converter_) {
      const Block rest = run_converter(nullptr, 0);
      position_ += rest.frames;
      if (rest.frames > 0) return rest;
    }
    note_end(position_ + filled_frames_, slack_);
    return {};
  }

  // Fills frame_, passing over packets that do not decode. False at the end.
  bool decode() {
    const ffmpeg::ErrorLog log;
    for (;;) {
      int code = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (code >= 0) {
        if (frame_->decode_error_flags != 0) note_damage("a packet is corrupt");
        if (const auto& logged = log.first()) note_damage(*logged);
        return true;
      }
      if (code == AVERROR_EOF) return false;
      if (code == AVERROR(EAGAIN)) {
        draining_ = !input_.read(*packet_);
        if (const auto& sign = input_.damage()) note_damage(*sign);
        code = avcodec_send_packet(decoder_.get(), draining_ ? nullptr : packet_.get());
      }
      if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
      if (code < 0) note_damage(log.first().value_or(ffmpeg::error_text(code)));
      if (code < 0 && draining_) return false;
    }
  }

  // Frames are joined end to end. Where their timestamps jump ahead, the result lacks that time, unless the
  // option `align` fills it with silence.
  void check_timestamp() {
    const double length = static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
    slack_ = std::max(slack_, kSlackPackets * length);
    if (frame_->pts == AV_NOPTS_VALUE) {
      if (expected_time_) *expected_time_ += length;
      return;
    }
    // A stream with no container gets its timestamps from the parser, which assumes the first sample rate.
    if (frame_->sample_rate != rate && (input_.format().iformat->flags & AVFMT_GENERIC_INDEX) != 0)
      return expected_time_.reset();
    const double now = seconds(frame_->pts);
    const double gap = now - expected_time_.value_or(now);
    const double so_far = static_cast<double>(position_) / rate;
    gaps_ += gap;
    if (gap > slack_ / 2) note_damage(text("{:.2f} s are missing at {:.2f} s", gap, so_far));
    if (gaps_ > slack_ + kClockDrift * so_far) {
      note_damage(text("{:.2f} s are missing from the first {:.2f} s", gaps_, so_far));
    }
    if (const int64_t unfilled = frames_in(gaps_) - filled_frames_;
        aligns_ && unfilled > frames_in(slack_ / 2)) {
      owed_frames_ += unfilled;
      filled_frames_ += unfilled;
    }
    expected_time_ = now + length;
  }

  Block interleave() {
    if (frame_->sample_rate != rate || frame_->ch_layout.nb_channels != channels) return convert();
    const auto format = static_cast<AVSampleFormat>(frame_->format);
    const AVSampleFormat packed = channels == 1 ? av_get_packed_sample_fmt(format) : format;
    if (packed == AV_SAMPLE_FMT_S16 || packed == AV_SAMPLE_FMT_FLT) {
      return {frame_->data[0], frame_->nb_samples, channels, packed == AV_SAMPLE_FMT_S16};
    }
    if (format != AV_SAMPLE_FMT_FLTP) return convert();
    floats_.resize(static_cast<size_t>(frame_->nb_samples) * channels);
    for (int channel = 0; channel < channels; ++channel) {
      const auto* plane = reinterpret_cast<const float*>(frame_->extended_data[channel]);
      for (int i = 0; i < frame_->nb_samples; ++i) floats_[i * channels + channel] = plane[i];
    }
    return {floats_.data(), frame_->nb_samples, channels, false};
  }

  // For the rarer sample formats, and for broadcasts and joined files whose rate or channels change midway.
  Block convert() {
    const std::array format{frame_->format, frame_->sample_rate, frame_->ch_layout.nb_channels};
    if (!converter_ || format != converter_input_) {
      converter_input_ = format;
      SwrContext* context = nullptr;
      const int code = swr_alloc_set_opts2(&context, &first_format_->ch_layout, AV_SAMPLE_FMT_FLT, rate,
                                           &frame_->ch_layout, static_cast<AVSampleFormat>(frame_->format),
                                           frame_->sample_rate, 0, nullptr);
      converter_.reset(context);
      checked(code);
      checked(swr_init(context));
    }
    return run_converter(const_cast<const uint8_t**>(frame_->extended_data), frame_->nb_samples);
  }

  // With no planes, gives what the converter still holds.
  Block run_converter(const uint8_t** planes, int frames) {
    const int room = checked(swr_get_out_samples(converter_.get(), frames));
    floats_.resize(static_cast<size_t>(room) * channels);
    auto* out = reinterpret_cast<uint8_t*>(floats_.data());
    return {floats_.data(), checked(swr_convert(converter_.get(), &out, room, planes, frames)), channels,
            false};
  }

  int checked(int code) const {
    if (code >= 0) return code;
    const auto [format, input_rate, input_channels] = converter_input_;
    fail(SHMT_BAD_MEDIA, "cannot convert sound with {} channels at {} Hz: {}", input_channels, input_rate,
         ffmpeg::error_text(code));
  }

  ffmpeg::Input input_;
  bool aligns_;
  AVStream* stream_ = nullptr;
  ffmpeg::Decoder decoder_;
  ffmpeg::Packet packet_ = ffmpeg::make_packet();
  ffmpeg::Frame frame_ = ffmpeg::make_frame();
  ffmpeg::Frame first_format_ = ffmpeg::make_frame();  // owns the first channel layout
  ffmpeg::Owned<SwrContext, swr_free> converter_;
  std::array<int, 3> converter_input_{};
  std::vector<float> floats_;
  bool frame_is_waiting_ = false;
  bool draining_ = false;
  int64_t position_ = 0;
  double slack_ = kSlackSeconds;
  std::optional<double> expected_time_;
  double gaps_ = 0;            // added up, since lost packets can each be too short to tell from jitter
  Block held_;                 // decoded, and waiting until the silence has been given out
  int64_t owed_frames_ = 0;    // silence still to insert; if negative, early sound still to drop
  int64_t filled_frames_ = 0;  // silence inserted into gaps so far
  std::vector<int16_t> zeros_;
};

}  // namespace

std::unique_ptr<Source> open_with_ffmpeg(int fd, const Framing& framing, const AudioRecipe& recipe) {
  return std::make_unique<FfmpegSource>(fd, framing, recipe);
}

}  // namespace shmt::audio
