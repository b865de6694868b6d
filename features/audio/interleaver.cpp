#include "features/audio/interleaver.hpp"

#include "features/ffmpeg/error_log.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {

void Interleaver::set_format(int rate, const AVChannelLayout& layout, bool downmixes, bool as_int16) {
  as_int16_ = as_int16;
  rate_ = rate;
  channels_ = downmixes ? 1 : layout.nb_channels;
  if (downmixes) return av_channel_layout_default(&layout_owner_->ch_layout, 1);
  if (av_channel_layout_copy(&layout_owner_->ch_layout, &layout) < 0) throw std::bad_alloc();
}

Block Interleaver::convert(const AVFrame& frame) {
  const int channels = channels_;
  if (as_int16_ || frame.sample_rate != rate_ || frame.ch_layout.nb_channels != channels)
    return convert_by_library(frame);
  const auto format = static_cast<AVSampleFormat>(frame.format);
  const AVSampleFormat packed = channels == 1 ? av_get_packed_sample_fmt(format) : format;
  if (packed == AV_SAMPLE_FMT_S16 || packed == AV_SAMPLE_FMT_FLT) {
    return {frame.data[0], frame.nb_samples, channels, packed == AV_SAMPLE_FMT_S16};
  }
  if (format != AV_SAMPLE_FMT_FLTP) return convert_by_library(frame);
  floats_.resize(static_cast<size_t>(frame.nb_samples) * channels);
  for (int channel = 0; channel < channels; ++channel) {
    const auto* plane = reinterpret_cast<const float*>(frame.extended_data[channel]);
    for (int i = 0; i < frame.nb_samples; ++i) floats_[i * channels + channel] = plane[i];
  }
  return {floats_.data(), frame.nb_samples, channels, false};
}

// For the rarer sample formats, and for broadcasts and joined files whose rate or channels change midway.
Block Interleaver::convert_by_library(const AVFrame& frame) {
  const std::array format{frame.format, frame.sample_rate, frame.ch_layout.nb_channels};
  if (!converter_ || format != converter_input_) {
    converter_input_ = format;
    SwrContext* context = nullptr;
    // FFmpeg 5.1 does not declare the layouts const.
    const int code = swr_alloc_set_opts2(
        &context, &layout_owner_->ch_layout, as_int16_ ? AV_SAMPLE_FMT_S16 : AV_SAMPLE_FMT_FLT, rate_,
        const_cast<AVChannelLayout*>(&frame.ch_layout), static_cast<AVSampleFormat>(frame.format),
        frame.sample_rate, 0, nullptr);
    converter_.reset(context);
    checked(code);
    checked(swr_init(context));
  }
  return run_converter(const_cast<const uint8_t**>(frame.extended_data), frame.nb_samples);
}

Block Interleaver::run_converter(const uint8_t** planes, int frames) {
  const int room = checked(swr_get_out_samples(converter_.get(), frames));
  floats_.resize(static_cast<size_t>(room) * channels_);
  auto* out = reinterpret_cast<uint8_t*>(floats_.data());
  return {floats_.data(), checked(swr_convert(converter_.get(), &out, room, planes, frames)), channels_,
          as_int16_};
}

int Interleaver::checked(int code) const {
  if (code >= 0) return code;
  const auto [format, input_rate, input_channels] = converter_input_;
  fail(SHMT_BAD_MEDIA, "cannot convert sound with {} channels at {} Hz: {}", input_channels, input_rate,
       ffmpeg::error_text(code));
}

}  // namespace shmt::audio
