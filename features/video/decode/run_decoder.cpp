#include "features/video/decode/run_decoder.hpp"

#include <algorithm>
#include <utility>

#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"

namespace shmt::video {

RunDecoder::RunDecoder(int fd, const Timeline& timeline, std::unique_ptr<Source> scanned)
    : timeline_(timeline),
      reader_(fd, timeline, std::move(scanned)),
      bitstream_(*timeline.codec),
      decoder_(ffmpeg::open_decoder(*timeline.codec, timeline.time_base)) {
  // Until it has put out a recovery point, this decoder doubts the frames after it, and a drain drops them.
  if (decoder_->codec_id == AV_CODEC_ID_H264) decoder_->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
}

bool RunDecoder::decode(const Run& run, const Take& take) {
  if (!std::exchange(has_decoded_, true) && run.entry > 0 && !learn_headers()) return false;
  int64_t position = timeline_.entries[run.entry].packet;
  if (!reader_.read(position, *packet_)) return false;
  const PacketTraits entry = bitstream_.inspect(*packet_);

  std::vector<int64_t> wanted(run.frames.size());
  std::ranges::transform(run.frames, wanted.begin(), [&](int64_t frame) { return timeline_.packets[frame]; });
  std::ranges::sort(wanted);

  // What is shown before the entry may refer to pictures from before it.
  const auto counts = [&](int64_t packet) {
    return timeline_.shown[packet] && timeline_.pts[packet] >= timeline_.entries[run.entry].pts;
  };
  // The frames must come out whole, in the order of their timestamps, and none missing.
  std::span<const int64_t> awaited = run.frames;
  int64_t last_pts = INT64_MIN;
  int64_t outstanding = 0;
  bool is_sound = true;
  const std::function receive = [&](const AVFrame& frame) {
    const int64_t packet = frame.pts;  // its number, as set below
    if (packet < 0 || packet >= std::ssize(timeline_.pts)) is_sound = false;
    if (!is_sound || !counts(packet)) return;
    is_sound = timeline_.pts[packet] > last_pts && !ffmpeg::is_damaged(frame);
    last_pts = timeline_.pts[packet];
    --outstanding;
    if (is_sound && !awaited.empty() && packet == timeline_.packets[awaited.front()]) {
      take(frame, awaited.front());
      awaited = awaited.subspan(1);
    }
  };

  const ffmpeg::ErrorLog log;
  while (true) {
    const PacketTraits traits = bitstream_.inspect(*packet_);
    const bool skip = traits.disposable && !std::ranges::binary_search(wanted, position);
    if (!skip && counts(position)) ++outstanding;
    if (decoder_->codec_id != AV_CODEC_ID_AV1) {
      decoder_->skip_frame = skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    } else if (skip) {  // this codec's decoders cannot be told to skip
      av_shrink_packet(packet_.get(), static_cast<int>(traits.needed_bytes));
    }
    packet_->pts = position;
    const bool failed = ffmpeg::decode(*decoder_, packet_.get(), *frame_, receive) < 0;
    const bool excused = entry.noisy_entry && !counts(position);
    if ((failed && !excused) || !is_sound || hides_reordering(traits)) return false;
    if (position == wanted.back()) break;
    if (!reader_.read(++position, *packet_)) return false;
  }
  const bool drained = ffmpeg::decode(*decoder_, nullptr, *frame_, receive) >= 0;
  av_frame_unref(frame_.get());
  avcodec_flush_buffers(decoder_.get());
  const bool is_complete = drained && is_sound && outstanding == 0 && awaited.empty();
  return is_complete && (entry.noisy_entry || !log.first()) && !is_hidden_reordering_at(position + 1);
}

// Some muxers stamp packets in the order they come, B-pictures or not. In HEVC a B-picture need not be
// reordered, so there it depends on whether the decoder reports reordering.
bool RunDecoder::hides_reordering(const PacketTraits& traits) const {
  return timeline_.reorder_depth == 0 &&
         (traits.bidirectional || (decoder_->codec_id == AV_CODEC_ID_HEVC && decoder_->has_b_frames > 0));
}

// A B-picture right after a run would be shown before the run's last frame.
bool RunDecoder::is_hidden_reordering_at(int64_t packet) {
  if (timeline_.reorder_depth > 0 || packet == std::ssize(timeline_.pts) ||
      std::ranges::binary_search(timeline_.entries, packet, {}, &Timeline::Entry::packet)) {
    return false;
  }
  return !reader_.read(packet, *packet_) || hides_reordering(bitstream_.inspect(*packet_));
}

// The first packet may be the only one with the parameter sets, or with the encoder's version, by which
// FFmpeg works around that encoder's faults.
bool RunDecoder::learn_headers() {
  if (!reader_.read(0, *packet_)) return false;
  bitstream_.inspect(*packet_);
  decoder_->skip_frame = AVDISCARD_ALL;
  const auto drop = [](const AVFrame&) {};
  ffmpeg::decode(*decoder_, packet_.get(), *frame_, drop);
  ffmpeg::decode(*decoder_, nullptr, *frame_, drop);
  avcodec_flush_buffers(decoder_.get());
  decoder_->skip_frame = AVDISCARD_DEFAULT;
  return true;
}

}  // namespace shmt::video
