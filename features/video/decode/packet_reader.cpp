#include "features/video/decode/packet_reader.hpp"

#include <unistd.h>

#include <algorithm>

#include "features/video/headers/bitstream.hpp"

namespace shmt::video {
namespace {

constexpr int64_t kLost = INT64_MAX;
constexpr int kSeekAttempts = 3;

}  // namespace

PacketReader::PacketReader(int fd, const Timeline& timeline, std::unique_ptr<Source> scanned)
    : fd_(fd), timeline_(timeline), next_(scanned ? kLost : 0) {
  // A demuxer's tables for every stream take several times the memory of the offsets, on each thread.
  if (timeline.offsets.empty())
    source_ = scanned ? std::move(scanned) : std::make_unique<Source>(fd, timeline.track);
}

bool PacketReader::read(int64_t number, AVPacket& packet) {
  if (!source_) {
    av_packet_unref(&packet);
    if (av_new_packet(&packet, timeline_.sizes[number]) < 0) throw std::bad_alloc();
    return pread(fd_, packet.data, packet.size, timeline_.offsets[number]) == packet.size;
  }
  const bool found = number == next_ ? source_->input().read(packet) : find_entry(number, packet);
  next_ = number + 1;
  return found && packet.pts == timeline_.pts[number] && (packet.flags & AV_PKT_FLAG_CORRUPT) == 0;
}

// Demuxers may land after the place that they were asked for, or refuse. The front of the file always works.
bool PacketReader::find_entry(int64_t number, AVPacket& packet) {
  const auto entry = std::ranges::lower_bound(timeline_.entries, number, {}, &Timeline::Entry::packet);
  const int64_t earlier_entries = entry - timeline_.entries.begin();
  for (int back = 0; seeks_work_ && back < kSeekAttempts && back <= earlier_entries; ++back) {
    next_ = kLost;
    if (seek(*(entry - back)) && read_forward_to(*entry, packet)) return true;
  }
  if (earlier_entries >= kSeekAttempts) seeks_work_ = false;
  if (next_ > number) source_ = std::make_unique<Source>(fd_, timeline_.track);
  return read_forward_to(*entry, packet);
}

bool PacketReader::seek(const Timeline::Entry& entry) {
  AVFormatContext& format = source_->input().format();
  const int stream = source_->stream().index;
  // MPEG streams have no index, and would be searched for a timestamp by bisection.
  if ((format.iformat->flags & AVFMT_TS_DISCONT) != 0 && entry.file_offset >= 0) {
    return av_seek_frame(&format, stream, entry.file_offset, AVSEEK_FLAG_BYTE) >= 0;
  }
  return av_seek_frame(&format, stream, entry.pts, AVSEEK_FLAG_BACKWARD) >= 0;
}

bool PacketReader::read_forward_to(const Timeline::Entry& entry, AVPacket& packet) {
  while (source_->input().read(packet) && packet.pts <= entry.pts) {
    if (packet.pts == entry.pts && !Bitstream(*timeline_.codec).inspect(packet).hidden) return true;
  }
  return false;
}

}  // namespace shmt::video
