#include "daemon/media/video/run_decoder.hpp"

#include <algorithm>

#include "daemon/media/ffmpeg/decoder.hpp"
#include "daemon/media/ffmpeg/error_log.hpp"

namespace shmt::video {
namespace {

// Checks that a run's frames come out whole, in the order of their timestamps, and none missing.
class Checker {
 public:
  Checker(const Timeline& timeline, const Run& run, const RunDecoder::Take& take)
      : timeline_(timeline), awaited_(run.frames), take_(take), entry_pts_(timeline.entries[run.entry].pts) {}

  void expect(int64_t packet) { outstanding_ += counts(packet) ? 1 : 0; }

  // A frame's timestamp is the number of its packet.
  void receive(const AVFrame& frame) {
    const int64_t packet = frame.pts;
    if (packet < 0 || packet >= std::ssize(timeline_.pts)) sound_ = false;
    if (!sound_ || !counts(packet)) return;
    sound_ = timeline_.pts[packet] > last_pts_ && !ffmpeg::is_damaged(frame);
    last_pts_ = timeline_.pts[packet];
    --outstanding_;
    if (sound_ && !awaited_.empty() && packet == timeline_.packets[awaited_.front()]) {
      take_(frame, awaited_.front());
      awaited_ = awaited_.subspan(1);
    }
  }

  // What is shown before the entry may refer to pictures from before it.
  bool counts(int64_t packet) const { return timeline_.shown[packet] && timeline_.pts[packet] >= entry_pts_; }

  bool is_sound() const { return sound_; }
  bool is_complete() const { return sound_ && outstanding_ == 0 && awaited_.empty(); }

 private:
  const Timeline& timeline_;
  std::span<const int64_t> awaited_;
  const RunDecoder::Take& take_;
  int64_t entry_pts_;
  int64_t last_pts_ = INT64_MIN;
  int64_t outstanding_ = 0;
  bool sound_ = true;
};

}  // namespace

RunDecoder::RunDecoder(int fd, std::unique_ptr<Source> source, const Timeline& timeline)
    : fd_(fd),
      timeline_(timeline),
      source_(std::move(source)),
      bitstream_(*source_->stream().codecpar),
      decoder_(source_->open_decoder(timeline.reorder_depth)) {
  // Until it has put out a recovery point, the H.264 decoder doubts the frames after it, and a drain drops
  // them.
  if (decoder_->codec_id == AV_CODEC_ID_H264) decoder_->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
}

bool RunDecoder::decode(const Run& run, const Take& take) {
  if (position_ < 0 && run.entry > 0 && !learn_headers()) return false;
  if (!read_entry(run.entry)) return false;
  const PacketTraits entry = bitstream_.inspect(*packet_);
  if (!entry.entry) return false;

  std::vector<int64_t> wanted(run.frames.size());
  std::ranges::transform(run.frames, wanted.begin(), [&](int64_t frame) { return timeline_.packets[frame]; });
  std::ranges::sort(wanted);

  Checker checker(timeline_, run, take);
  const std::function receive = [&](const AVFrame& frame) { checker.receive(frame); };
  const ffmpeg::ErrorLog log;
  while (true) {
    const PacketTraits traits = bitstream_.inspect(*packet_);
    const bool skip = traits.disposable && !std::ranges::binary_search(wanted, position_);
    if (!skip) checker.expect(position_);
    decoder_->skip_frame = skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    packet_->pts = position_;
    const bool failed = ffmpeg::decode(*decoder_, packet_.get(), *frame_, receive) < 0;
    const bool excused = entry.noisy_entry && !checker.counts(position_);
    if ((failed && !excused) || !checker.is_sound() || hides_reordering(traits)) return false;
    if (position_ == wanted.back()) break;
    if (!read_next()) return false;
  }
  const bool drained = ffmpeg::decode(*decoder_, nullptr, *frame_, receive) >= 0;
  av_frame_unref(frame_.get());
  avcodec_flush_buffers(decoder_.get());
  return drained && checker.is_complete() && (entry.noisy_entry || !log.first()) && !next_hides_reordering();
}

// Some muxers stamp packets in the order they come, B-pictures or not. HEVC's need not be out of order, so
// there the decoder's word counts.
bool RunDecoder::hides_reordering(const PacketTraits& traits) const {
  return timeline_.reorder_depth == 0 &&
         (traits.bidirectional || (decoder_->codec_id == AV_CODEC_ID_HEVC && decoder_->has_b_frames > 0));
}

// A B-picture right after a run would be shown before the run's last frame.
bool RunDecoder::next_hides_reordering() {
  const int64_t next = position_ + 1;
  if (timeline_.reorder_depth > 0 || next == std::ssize(timeline_.pts) ||
      std::ranges::binary_search(timeline_.entries, next, {}, &Timeline::Entry::packet)) {
    return false;
  }
  return !read_next() || hides_reordering(bitstream_.inspect(*packet_));
}

// The first packet may be the only one with the parameter sets, or with the encoder's version, by which
// FFmpeg works around that encoder's faults.
bool RunDecoder::learn_headers() {
  if (!read_entry(0)) return false;
  bitstream_.inspect(*packet_);
  decoder_->skip_frame = AVDISCARD_ALL;
  const auto drop = [](const AVFrame&) {};
  ffmpeg::decode(*decoder_, packet_.get(), *frame_, drop);
  ffmpeg::decode(*decoder_, nullptr, *frame_, drop);
  avcodec_flush_buffers(decoder_.get());
  return true;
}

bool RunDecoder::read_next() {
  return source_->input().read(*packet_) && packet_->pts == timeline_.pts[++position_] &&
         (packet_->flags & AV_PKT_FLAG_CORRUPT) == 0;
}

// Demuxers may land after the place that they were asked for, or refuse. The front of the file always works.
bool RunDecoder::read_entry(size_t entry) {
  constexpr size_t kSeekAttempts = 3;
  const Timeline::Entry& target = timeline_.entries[entry];
  if (position_ >= 0 && position_ + 1 == target.packet) return read_next();
  for (size_t back = 0; seeks_work_ && back < kSeekAttempts && back <= entry; ++back) {
    if (seek(timeline_.entries[entry - back]) && read_forward_to(target)) return true;
    position_ = INT64_MAX;
  }
  if (entry >= kSeekAttempts) seeks_work_ = false;
  if (position_ < 0 || position_ >= target.packet) source_ = std::make_unique<Source>(fd_);
  return read_forward_to(target);
}

bool RunDecoder::seek(const Timeline::Entry& entry) {
  AVFormatContext& format = source_->input().format();
  const int stream = source_->stream().index;
  // MPEG streams have no index, and would be searched for a timestamp by bisection.
  if ((format.iformat->flags & AVFMT_TS_DISCONT) != 0 && entry.file_offset >= 0) {
    return av_seek_frame(&format, stream, entry.file_offset, AVSEEK_FLAG_BYTE) >= 0;
  }
  return av_seek_frame(&format, stream, entry.pts, AVSEEK_FLAG_BACKWARD) >= 0;
}

bool RunDecoder::read_forward_to(const Timeline::Entry& entry) {
  while (source_->input().read(*packet_) && packet_->pts <= entry.pts) {
    if (packet_->pts == entry.pts && !bitstream_.inspect(*packet_).hidden) {
      position_ = entry.packet;
      return true;
    }
  }
  return false;
}

}  // namespace shmt::video
