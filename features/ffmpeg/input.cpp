#include "features/ffmpeg/input.hpp"

extern "C" {
#include <libavutil/opt.h>
}

#include <algorithm>
#include <string_view>
#include <vector>

#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/ffmpeg/layouts.hpp"
#include "features/ffmpeg/mp3.hpp"
#include "features/ffmpeg/tracks.hpp"
#include "libshm/base/error.hpp"

namespace shmt::ffmpeg {
namespace {

constexpr int kBufferBytes = 32 * 1024;

// Formats that only name other files. This list only gives a clearer error: forbid_nested_opens() is what
// stops them.
constexpr const char* kListFormats = "hls,dash,concat,imf,sdp,vobsub,avisynth,vapoursynth";

[[noreturn]] void refuse_list() {
  fail(SHMT_BAD_MEDIA,
       "the file is a playlist that refers to other files, which are never opened (pass the media itself)");
}

// Most demuxers open further files through io_open, the others through a protocol.
void forbid_nested_opens(AVFormatContext& format) {
  format.io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  format.protocol_whitelist = av_strdup("none");
}

}  // namespace

void Input::free_io(AVIOContext* io) {
  av_free(io->buffer);
  avio_context_free(&io);
}

Input::Input(int fd) : file_(fd), end_(file_.size()) {
  if (file_.size() == 0) fail(SHMT_BAD_MEDIA, "the file is empty");

  const ErrorLog log;
  const AVInputFormat& container = detect_format();

  // These two demuxers take junk at the end for more chunks, or for frames.
  constexpr int64_t kUnfinishedW64Bytes = 256;
  const std::string_view name = container.name;
  const int64_t end = name == "nut" ? end_of_nut(file_) : file_.size();
  const int64_t w64_size = name == "w64" ? stated_w64_size(file_) : 0;
  end_ = w64_size > kUnfinishedW64Bytes ? std::min(w64_size, end) : end;
  if (end_ < file_.size()) read_from(0);

  format_.reset(allocated(avformat_alloc_context()));
  format_->pb = io_.get();
  forbid_nested_opens(*format_);
  allocated(format_->protocol_whitelist);
  AVFormatContext* opened = format_.release();  // a failed open frees it
  const int code = avformat_open_input(&opened, "", &container, nullptr);
  format_.reset(opened);
  end_ = end;
  file_.throw_if_unreadable();
  if (code < 0) {
    fail(SHMT_BAD_MEDIA, "the file is damaged or is not media: as {}, {}", container.name,
         log.first().value_or(error_text(code)));
  }
}

void Input::read_from(int64_t offset) {
  offset_ = offset;
  auto* buffer = static_cast<uint8_t*>(allocated(av_malloc(kBufferBytes)));
  io_.reset(avio_alloc_context(buffer, kBufferBytes, 0, this, read_bytes, nullptr, seek_bytes));
  if (!io_) av_free(buffer);
  allocated(io_.get());
}

const AVInputFormat* Input::recognise_from(int64_t offset) {
  read_from(offset);
  const AVInputFormat* container = nullptr;
  const int code = av_probe_input_buffer(io_.get(), &container, "", nullptr, 0, 0);
  file_.throw_if_unreadable();
  return code >= 0 ? container : nullptr;
}

const AVInputFormat& Input::detect_format() {
  const std::string_view head = file_.head().substr(0, 512);
  // FFmpeg recognises an M3U playlist only by its file name, and a descriptor has none.
  if (head.starts_with("#EXTM3U")) refuse_list();

  // FFmpeg looks at 1 MiB, and takes a file whose tags fill that for MP3. Its demuxers skip any tag.
  constexpr int64_t kLargeTags = 512 * 1024;
  const int64_t tags = end_of_id3_tags(file_);
  const AVInputFormat* container = tags > kLargeTags ? recognise_from(tags) : nullptr;
  if (container != nullptr) {
    read_from(0);
  } else {
    container = recognise_from(0);
  }
  if (container == nullptr && head.find("<MPD") != head.npos)
    refuse_list();  // it knows DASH only with libxml2
  if (container == nullptr)
    fail(SHMT_BAD_MEDIA, "the file is not audio or video in any format that FFmpeg knows");
  if (av_match_name(container->name, kListFormats) != 0) refuse_list();
  return *container;
}

void Input::probe_streams() {
  // Only the demuxer's errors are noted here. It keeps the packets that it reads now and never reports on
  // them again, whereas decoders repeat their errors.
  const ErrorLog log(format_.get());
  std::vector<AVDictionary*> options(format_->nb_streams);
  for (AVDictionary*& option : options) av_dict_set_int(&option, "max_pixels", kMaxFramePixels, 0);
  const int code = avformat_find_stream_info(format_.get(), options.empty() ? nullptr : options.data());
  for (AVDictionary*& option : options) av_dict_free(&option);
  if (!trouble_) trouble_ = log.first();
  file_.throw_if_unreadable();
  if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
}

AVStream& Input::select(AVMediaType type, std::optional<int> track) {
  AVStream& chosen = find_track(*format_, type, track);
  selected_ = chosen.index;
  for (AVStream* stream : streams_of(*format_))
    stream->discard = stream == &chosen ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
  return chosen;
}

bool Input::read(AVPacket& packet) {
  const ErrorLog log;
  int code = 0;
  do {
    av_packet_unref(&packet);
    code = av_read_frame(format_.get(), &packet);
  } while (code == AVERROR(EAGAIN) || (code >= 0 && packet.stream_index != selected_));
  file_.throw_if_unreadable();
  if (code == AVERROR(ENOMEM)) throw std::bad_alloc();

  if (!trouble_) trouble_ = log.first();
  if (!trouble_ && code < 0 && code != AVERROR_EOF) trouble_ = error_text(code);
  if (!trouble_ && code >= 0 && is_incomplete(packet)) trouble_ = "a packet is incomplete";
  if (!trouble_ && code < 0) trouble_ = describe_cut();
  return code >= 0;
}

// Sound of no stated length is read in pieces of one size, and FFmpeg marks the shorter last one.
bool Input::is_incomplete(const AVPacket& packet) const {
  if ((packet.flags & AV_PKT_FLAG_CORRUPT) == 0) return false;
  const AVStream& stream = *format_->streams[selected_];
  const bool has_duration = format_->duration != AV_NOPTS_VALUE &&
                            format_->duration_estimation_method != AVFMT_DURATION_FROM_BITRATE;
  const int block = stream.codecpar->block_align;
  return has_duration || stream.nb_frames > 0 || block <= 0 || packet.size % block != 0;
}

// A file that is cut between two packets seems to end in the ordinary way.
std::optional<std::string> Input::describe_cut() const {
  for (AVStream* stream : streams_of(*format_)) {
    const AVIndexEntry* last = avformat_index_get_entry(stream, avformat_index_get_entries_count(stream) - 1);
    if (last != nullptr && lies_past_end(*last)) return "its index lists packets past its end";
  }
  if (const auto unit = transport_packet_size(); unit && file_.size() % *unit != 0)
    return "it stops inside a transport packet";
  if (lacking_bytes() > 0) return "it is shorter than its header states";
  return std::nullopt;
}

int64_t Input::lacking_bytes() const {
  const int64_t stated = is_format("w64")   ? stated_w64_size(file_)
                         : is_format("asf") ? stated_asf_size(file_)
                                            : 0;
  return std::max<int64_t>(stated - file_.size(), 0);
}

std::optional<int> Input::transport_packet_size() const {
  int64_t unit = 0;
  if (av_opt_get_int(format_.get(), "ts_packetsize", AV_OPT_SEARCH_CHILDREN, &unit) >= 0 && unit > 0)
    return unit;
  return std::nullopt;
}

void Input::read_by_table() {
  io_->direct = 1;
  format_->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
}

// FFmpeg publishes an MP4's table without the presentation times, so only its packets tell them.
bool Input::read_without_payload(AVPacket& packet) {
  const AVIndexEntry* entry = avformat_index_get_entry(format_->streams[selected_], packets_listed_++);
  if (entry != nullptr && entry->pos <= file_.size() - entry->size) unwanted_payload_ = *entry;
  const bool more = read(packet);
  unwanted_payload_.reset();
  return more;
}

int Input::read_bytes(void* self, uint8_t* buffer, int size) {
  Input& input = *static_cast<Input*>(self);
  if (const auto& unwanted = input.unwanted_payload_;
      unwanted && unwanted->pos == input.offset_ && unwanted->size == size) {
    input.offset_ += size;
    return size;
  }
  const int64_t count =
      input.file_.read(input.offset_, buffer, std::min<int64_t>(size, input.end_ - input.offset_));
  if (input.file_.error() != 0) return AVERROR(input.file_.error());
  input.offset_ += count;
  return count == 0 ? AVERROR_EOF : static_cast<int>(count);
}

// AVIO turns every seek into SEEK_SET, apart from the question for the size.
int64_t Input::seek_bytes(void* self, int64_t offset, int whence) {
  Input& input = *static_cast<Input*>(self);
  if ((whence & AVSEEK_SIZE) != 0) return input.end_;
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0 || offset > INT64_MAX / 2) return AVERROR(EINVAL);
  return input.offset_ = offset;
}

}  // namespace shmt::ffmpeg
