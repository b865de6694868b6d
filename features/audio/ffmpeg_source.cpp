#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "features/audio/flaws.hpp"
#include "features/audio/gaps.hpp"
#include "features/audio/interleaver.hpp"
#include "features/audio/source.hpp"
#include "features/audio/torchcodec.hpp"
#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/ffmpeg/input.hpp"
#include "features/ffmpeg/layouts.hpp"
#include "features/ffmpeg/losses.hpp"
#include "features/ffmpeg/mp3.hpp"
#include "features/ffmpeg/tracks.hpp"
#include "features/ffmpeg/transport_stream.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {
namespace {

class FfmpegSource : public Source {
 public:
  FfmpegSource(int fd, const Framing& framing, const AudioRecipe& recipe)
      : Source(framing),
        fd_(fd),
        input_(fd),
        alignment_(recipe.alignment),
        names_decoder_(recipe.decoder != SoundDecoder::kAuto),
        last_good_frame_(framing.last_good_frame) {
    input_.probe_streams();
    const std::optional<double> video_start = ffmpeg::start_of_video(input_.format());
    has_video_ = video_start.has_value();
    stream_ = &input_.select(AVMEDIA_TYPE_AUDIO, recipe.track);
    decoder_ = ffmpeg::open_decoder(*stream_);
    // Only a decoded frame tells the true format: HE-AAC has twice the rate that its header gives.
    frame_is_waiting_ = decode();
    rate = frame_is_waiting_ ? frame_->sample_rate : decoder_->sample_rate;
    const AVChannelLayout& layout = frame_is_waiting_ ? frame_->ch_layout : decoder_->ch_layout;
    channels = layout.nb_channels;
    interleaver_.set_format(rate, layout, recipe.downmixes, recipe.decoder == SoundDecoder::kAudioread);
    if (recipe.decoder == SoundDecoder::kTorchcodec) {
      require_reading_of_torchcodec(input_, *stream_, *frame_, recipe);
      if (decoder_->codec_id == AV_CODEC_ID_VORBIS) vorbis_seconds = seconds_for_torchcodec(input_, *stream_);
    }
    if (states_its_length()) stated_seconds_ = seconds(stream_->duration);
    if (input_.is_format("avi")) stated_seconds_ = ffmpeg::stated_avi_seconds(*stream_);
    if (stated_seconds_ > 0 && !input_.is_format("mp3") && !input_.is_format("avi"))
      stated_frames = frames_in(stated_seconds_);
    if (video_start && frame_is_waiting_ && frame_->pts != AV_NOPTS_VALUE)
      start = seconds(frame_->pts) - *video_start;
    if (alignment_ == Alignment::kFillAndCut ||
        (alignment_ == Alignment::kFill && start > kNotableShiftSeconds))
      owed_frames_ = frames_in(start);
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

  void finish() override {
    if (!draining_) flaws_.confirm();
    if (draining_ && last_good_frame_ && position_ <= *last_good_frame_) damage.erase(damage.begin());
    if (flaws_.is_damaged() || (position_ == 0 && flaws_.first())) {
      flaws_.confirm();
      damage.push_back(flaws_.describe());
    }
    const std::optional<std::string>& sign = sign_ ? sign_ : flaws_.first();
    if (sign && damage.empty()) note_untidy(*sign);
    if (const auto first = gaps_.first(); first && gaps_.total() > 0) {
      const bool is_loss = !damage.empty() || are_gaps_losses();
      (is_loss ? damage : warnings)
          .push_back(text("{:.2f} s are missing in gaps from {:.2f} s on{}", gaps_.total(), *first,
                          filled_frames_ > 0 ? ", and silence stands in for them" : ""));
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
      if (names_decoder_ && (frame_->sample_rate != rate || frame_->ch_layout.nb_channels != channels))
        refuse_as_decoder("its format changes midway");
      check_timestamp();
      const Block block = interleaver_.convert(*frame_);
      position_ += block.frames;
      if (block.frames > 0) return block;
    }
    if (const Block rest = interleaver_.drain(); rest.frames > 0) {
      position_ += rest.frames;
      return rest;
    }
    note_end(position_);
    const double length = static_cast<double>(position_) / rate + std::max(gaps_.total(), 0.0);
    if (input_.is_format("asf")) {  // whose duration may be too long
      if (stated_seconds_ - length > gaps_.slack()) look_for_loss();
    } else if (stated_seconds_ - length > gaps_.slack()) {
      examine(text("its header states {:.2f} s, and it has {:.2f} s", stated_seconds_, length));
    }
    if (flaws_.first()) examine(*flaws_.first());
    // FLV states only the length of the whole file, whose picture may outlast the sound.
    if (input_.is_format("flv") &&
        static_cast<double>(input_.format().duration) / AV_TIME_BASE - length > gaps_.slack())
      look_for_loss();
    return {};
  }

  // At the first sign of trouble, finds out whether the file has lost anything.
  void examine(const std::string& sign) {
    if (!sign_) sign_ = sign;
    look_for_loss();
  }

  void look_for_loss() {
    if (std::exchange(is_examined_, true)) return;
    if (auto loss = ffmpeg::find_loss(fd_, *stream_)) damage.push_back(std::move(*loss));
  }

  // As opposed to pauses in a recording, which MXF cannot have.
  bool are_gaps_losses() const {
    if (input_.is_format("mxf")) return true;
    if (input_.is_format("asf")) {
      FileBytes file(fd_);
      return ffmpeg::find_lost_asf_packets(file).has_value();
    }
    const std::optional<int> unit = input_.transport_packet_size();
    if (!unit) return false;
    const ffmpeg::Continuity continuity = ffmpeg::check_continuity(fd_, *unit, stream_->id);
    return continuity.loss || continuity.others_skip;
  }

  bool has_format_flag(int flag) const { return (input_.format().iformat->flags & flag) != 0; }
  // With no container, a parser cuts the file into packets, junk and all, and makes up their timestamps.
  bool is_bare() const { return has_format_flag(AVFMT_GENERIC_INDEX); }
  bool is_broadcast() const { return has_format_flag(AVFMT_TS_DISCONT); }
  double so_far() const { return rate > 0 ? static_cast<double>(position_) / rate : 0; }

  // Fills frame_, passing over packets that do not decode. False at the end.
  bool decode() {
    std::optional<std::string> complaint;  // about the packet that is being decoded
    for (;;) {
      const ffmpeg::ErrorLog log;
      int code = avcodec_receive_frame(decoder_.get(), frame_.get());
      const bool has_frame = code >= 0;
      if (code == AVERROR(EAGAIN)) code = send_packet();
      if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
      if (code == AVERROR_EOF) return false;
      if (!complaint) complaint = log.first();
      if (has_frame) {
        if (!complaint && frame_->decode_error_flags != 0) complaint = "a packet is corrupt";
        judge_packet(complaint, true);
        return true;
      }
      if (code >= 0) continue;
      judge_packet(std::exchange(complaint, {}).value_or(ffmpeg::error_text(code)), !is_bare());
      if (draining_) return false;
    }
  }

  int send_packet() {
    draining_ = !input_.read(*packet_);
    if (const auto& sign = input_.trouble()) examine(*sign);
    // Where MP3s were joined, tags lie between the frames. A picture in one can look like many packets.
    if (!draining_ && stream_->codecpar->codec_id == AV_CODEC_ID_MP3) {
      if (const int64_t size = ffmpeg::id3_tag_size({packet_->data, static_cast<size_t>(packet_->size)}))
        tag_bytes_left_ = size;
      is_in_tag_ = tag_bytes_left_ > 0 || ffmpeg::starts_with_tag(*packet_);
      tag_bytes_left_ -= packet_->size;
    }
    // Where Opus files were joined, FFmpeg 5.1 passes the second one's headers on.
    if (!draining_ && stream_->codecpar->codec_id == AV_CODEC_ID_OPUS) {
      const std::string_view bytes(reinterpret_cast<const char*>(packet_->data), packet_->size);
      is_in_tag_ = bytes.starts_with("OpusHead") || bytes.starts_with("OpusTags");
    }
    return avcodec_send_packet(decoder_.get(), draining_ ? nullptr : packet_.get());
  }

  void judge_packet(const std::optional<std::string>& complaint, bool is_sound) {
    if (is_in_tag_) return gaps_.lose_track();
    if (complaint) return flaws_.add_bad(*complaint, so_far(), is_sound);
    flaws_.add_good(is_bare() || is_broadcast());
  }

  // Frames are joined end to end, so where their timestamps jump ahead, silence has to keep the time.
  void check_timestamp() {
    // The parser's timestamps assume the first sample rate.
    if (frame_->sample_rate != rate && is_bare()) return gaps_.lose_track();
    const auto time = frame_->pts != AV_NOPTS_VALUE ? std::optional(seconds(frame_->pts)) : std::nullopt;
    if (time && starts_new_clock(gaps_.jump_to(*time))) gaps_.lose_track();
    gaps_.add(time, static_cast<double>(frame_->nb_samples) / frame_->sample_rate, so_far());
    const int64_t unfilled = frames_in(gaps_.total()) - filled_frames_;
    if (fills_gaps() && unfilled > frames_in(gaps_.slack() / 2)) {
      owed_frames_ += unfilled;
      filled_frames_ += unfilled;
    }
  }

  // As it does where MPEG streams or Ogg files were joined.
  bool starts_new_clock(double jump) {
    constexpr double kLongestLossSeconds = 10;  // as for a video's frames
    if (jump <= kLongestLossSeconds) return jump < -gaps_.slack() && is_broadcast();
    const std::optional<int> unit = input_.transport_packet_size();
    if (!unit) return input_.is_format("mpeg");
    if (!is_joined_)
      is_joined_ = !damage.empty() || ffmpeg::check_continuity(fd_, *unit, stream_->id).is_joined;
    return *is_joined_;
  }

  // A damaged file's timestamps may be wrong, and are followed only to keep up with a picture.
  bool fills_gaps() const {
    if (alignment_ != Alignment::kFill) return alignment_ == Alignment::kFillAndCut;
    return gaps_.first() && (has_video_ || (damage.empty() && !flaws_.is_damaged()));
  }

  int fd_;
  ffmpeg::Input input_;
  Alignment alignment_;
  bool names_decoder_;
  std::optional<int64_t> last_good_frame_;
  bool has_video_ = false;
  double stated_seconds_ = 0;
  AVStream* stream_ = nullptr;
  ffmpeg::Decoder decoder_;
  ffmpeg::Packet packet_ = ffmpeg::make_packet();
  ffmpeg::Frame frame_ = ffmpeg::make_frame();
  Interleaver interleaver_;
  bool frame_is_waiting_ = false;
  bool draining_ = false;
  int64_t position_ = 0;
  std::optional<std::string> sign_;  // of trouble, for which the file was examined
  bool is_examined_ = false;
  std::optional<bool> is_joined_;
  Flaws flaws_;
  Gaps gaps_;
  int64_t tag_bytes_left_ = 0;
  bool is_in_tag_ = false;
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
