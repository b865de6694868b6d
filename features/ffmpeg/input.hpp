#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "features/ffmpeg/handles.hpp"
#include "features/file_bytes.hpp"

namespace shmt::ffmpeg {

// Demuxes a regular file through pread, so several inputs can share one descriptor. It opens nothing else.
class Input {
 public:
  // Reads the header. Throws BadMedia for a file that is not media, or that refers to other files.
  explicit Input(int fd);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  AVFormatContext& format() const { return *format_; }

  // By one of the demuxer's names, such as "mp4".
  bool is_format(const char* name) const { return av_match_name(name, format_->iformat->name) != 0; }
  // In bytes, if it is MPEG-TS.
  std::optional<int> transport_packet_size() const;
  // Against the size in the header of ASF and Wave64, whose demuxers do not look.
  int64_t lacking_bytes() const;
  bool lies_past_end(const AVIndexEntry& entry) const {
    return entry.size > 0 && entry.pos > file_.size() - entry.size;
  }

  // Fills in what the header leaves out, by decoding the start of the streams. Containers without a header
  // (MPEG-TS, FLV, raw streams) show their streams only after this.
  void probe_streams();

  // Chooses a stream as find_track() does; read() then passes over all others.
  AVStream& select(AVMediaType type, std::optional<int> track);

  // Replaces `packet` with the next one of the selected stream; false at the end. Throws on an I/O error.
  bool read(AVPacket& packet);

  // For MP4 and MOV, whose tables say where each packet lies: from now on a packet is one read of exactly its
  // bytes, and no parser sees it. Call it before the first read(), and instead of probe_streams().
  void read_by_table();

  // After read_by_table(): like read(), but the payload is not fetched and holds junk.
  bool read_without_payload(AVPacket& packet);

  // The first sign of trouble so far: a packet cut short, or data that the demuxer gave up on. Whether
  // content is missing is for find_loss() to say.
  const std::optional<std::string>& trouble() const { return trouble_; }

 private:
  static void free_io(AVIOContext* io);
  static int read_bytes(void* self, uint8_t* buffer, int size);
  static int64_t seek_bytes(void* self, int64_t offset, int whence);
  void read_from(int64_t offset);
  // Null for no format that FFmpeg knows.
  const AVInputFormat* recognise_from(int64_t offset);
  const AVInputFormat& detect_format();
  bool is_incomplete(const AVPacket& packet) const;
  std::optional<std::string> describe_cut() const;

  FileBytes file_;
  int64_t end_;  // of what the demuxer gets to see
  int64_t offset_ = 0;
  int selected_ = -1;
  int packets_listed_ = 0;
  std::optional<AVIndexEntry> unwanted_payload_;
  std::optional<std::string> trouble_;
  shmt::Owned<AVIOContext, free_io> io_;
  Owned<AVFormatContext, avformat_close_input> format_;
};

}  // namespace shmt::ffmpeg
