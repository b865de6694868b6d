#include "features/audio/resampler.hpp"

extern "C" {
#include <libswresample/swresample.h>
}
#include <soxr.h>

#include "features/audio/polyphase.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/ffmpeg/handles.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {
namespace {

// As librosa does it: soxr at high quality.
class SoxrResampler : public Resampler {
 public:
  SoxrResampler(int from, int to) : from_(from), to_(to) {
    const soxr_io_spec_t io = soxr_io_spec(SOXR_FLOAT32_I, SOXR_FLOAT32_I);
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_error_t error = nullptr;
    handle_.reset(soxr_create(from, to, 1, &error, &io, &quality, &one_thread));
    check(error);
  }

  void feed(int64_t frames, Track& out) override {
    frames_fed_ += frames;
    process(input_.samples().data(), frames, out);
  }

  void finish(Track& out) override {
    process(nullptr, 0, out);
    // soxr rounds the length to nearest, and librosa then pads it to the ceiling.
    out.append_zeros(resampled_length(frames_fed_, from_, to_) - out.size());
  }

 private:
  void process(const float* in, int64_t frames, Track& out) {
    const int64_t room = resampled_length(frames_fed_, from_, to_) - out.size();
    size_t made = 0;
    // Given no place to say how much it took, soxr takes all of the input.
    check(soxr_process(handle_.get(), in, frames, nullptr, out.room_for(room + 1), room, &made));
    out.resize(out.size() + static_cast<int64_t>(made));
  }

  void check(soxr_error_t error) const {
    if (error != nullptr) fail(SHMT_BAD_MEDIA, "cannot resample from {} Hz: {}", from_, error);
  }

  int from_;
  int to_;
  int64_t frames_fed_ = 0;
  Owned<soxr, soxr_delete> handle_;
};

// libswresample with its defaults, as torchcodec and PyAV use it.
class SwrResampler : public Resampler {
 public:
  SwrResampler(int from, int to) : from_(from) {
    AVChannelLayout mono{};
    av_channel_layout_default(&mono, 1);
    SwrContext* context = nullptr;
    const int code = swr_alloc_set_opts2(&context, &mono, AV_SAMPLE_FMT_FLTP, to, &mono, AV_SAMPLE_FMT_FLTP,
                                         from, 0, nullptr);
    context_.reset(context);
    checked(code);
    checked(swr_init(context));
  }

  void feed(int64_t frames, Track& out) override {
    const auto* in = reinterpret_cast<const uint8_t*>(input_.samples().data());
    convert(&in, static_cast<int>(frames), out);
  }

  void finish(Track& out) override { convert(nullptr, 0, out); }

 private:
  void convert(const uint8_t** in, int frames, Track& out) {
    const int room = checked(swr_get_out_samples(context_.get(), frames));
    auto* target = reinterpret_cast<uint8_t*>(out.room_for(room + 1));
    out.resize(out.size() + checked(swr_convert(context_.get(), &target, room, in, frames)));
  }

  int checked(int code) const {
    if (code < 0) fail(SHMT_BAD_MEDIA, "cannot resample from {} Hz: {}", from_, ffmpeg::error_text(code));
    return code;
  }

  int from_;
  ffmpeg::Owned<SwrContext, swr_free> context_;
};

// The input holds what later outputs need, and begins with the zeros that lie before the sound.
class PolyphaseResampler : public Resampler {
 public:
  explicit PolyphaseResampler(std::shared_ptr<const Polyphase> filter) : filter_(std::move(filter)) {
    input_.append_zeros(filter_->lead);
  }

  void feed(int64_t frames, Track& out) override {
    frames_fed_ += frames;
    input_.resize(input_.size() + frames);
    run_whole_periods(out);
  }

  void finish(Track& out) override {
    input_.append_zeros(filter_->span + filter_->down);
    run_whole_periods(out);
    out.resize(std::min(out.size(), filter_->length_for(frames_fed_)));
  }

 private:
  void run_whole_periods(Track& out) {
    if (input_.size() < filter_->span) return;
    const int64_t periods = (input_.size() - filter_->span) / filter_->down + 1;
    run_polyphase(*filter_, input_.samples().data(), periods, out.room_for(periods * filter_->up));
    out.resize(out.size() + periods * filter_->up);
    input_.drop_first(periods * filter_->down);
  }

  std::shared_ptr<const Polyphase> filter_;
  int64_t frames_fed_ = 0;
};

}  // namespace

int64_t resampled_length(int64_t frames, int from, int to) {
  return frames / from * to + (frames % from * to + from - 1) / from;
}

std::unique_ptr<Resampler> make_resampler(RateConversion method, int from, int to) {
  if (method == RateConversion::kSoxr) return std::make_unique<SoxrResampler>(from, to);
  if (method == RateConversion::kFfmpeg) return std::make_unique<SwrResampler>(from, to);
  return std::make_unique<PolyphaseResampler>(polyphase_filter(method, from, to));
}

}  // namespace shmt::audio
