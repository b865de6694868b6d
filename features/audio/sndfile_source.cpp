#include <sndfile.h>

#include <algorithm>
#include <vector>

#include "features/audio/source.hpp"
#include "libshm/base/owned.hpp"

namespace shmt::audio {
namespace {

// Large enough for few system calls, and small enough to stay in the CPU's cache until it is converted.
constexpr int64_t kBlockBytes = 128 * 1024;

class SndfileSource : public Source {
 public:
  SndfileSource(FileBytes& file, const Framing& framing) : Source(framing), file_(file) {}

  bool open() {
    SF_VIRTUAL_IO io{file_size, seek_bytes, read_bytes, nullptr, tell};
    handle_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
    file_.throw_if_unreadable();
    // A header that counts no frames was often just never completed, and FFmpeg reads past it.
    if (!handle_ || info_.frames == 0 || !is_exact_encoding()) return false;
    rate = info_.samplerate;
    channels = info_.channels;
    if (info_.frames != SF_COUNT_MAX) stated_frames = info_.frames;
    return true;
  }

  Block read(int64_t wanted) override {
    thread_local std::vector<float> buffer(kBlockBytes / sizeof(float));
    const bool is_int16 = encoding() == SF_FORMAT_PCM_16;
    // Asked for more than is left, the FLAC decoder would stumble over a tag at the end.
    const int64_t count =
        std::min({wanted, info_.frames - position_, kBlockBytes / (is_int16 ? 2 : 4) / channels});
    const int64_t got = is_int16
                            ? sf_readf_short(handle_.get(), reinterpret_cast<short*>(buffer.data()), count)
                            : sf_readf_float(handle_.get(), buffer.data(), count);
    file_.throw_if_unreadable();
    position_ += got;
    if (sf_error(handle_.get()) != SF_ERR_NO_ERROR) {
      throw DecodingStopped(text("decoding fails near {:.2f} s", static_cast<double>(position_) / rate));
    }
    if (got == 0) check_end();
    return {buffer.data(), got, channels, is_int16};
  }

  int64_t seek(int64_t frame) override {
    // After a seek, a lossy decoder lacks the state that it has when it reads from the start.
    if (container() == SF_FORMAT_OGG || info_.seekable == 0 || !stated_frames) return 0;
    position_ = sf_seek(handle_.get(), std::min(frame, *stated_frames - 1), SEEK_SET);
    file_.throw_if_unreadable();
    if (position_ < 0) {
      fail(SHMT_BAD_MEDIA, "the file is damaged or cut short: nothing can be read at {:.2f} s",
           static_cast<double>(frame) / rate);
    }
    return position_;
  }

 private:
  int container() const { return info_.format & SF_FORMAT_TYPEMASK; }
  int encoding() const { return info_.format & SF_FORMAT_SUBMASK; }

  // For MP3 inside a WAV, libsndfile guesses the length and stops there. Releases before 1.1 lack the names.
  bool is_exact_encoding() const { return encoding() < 0x80 || encoding() > 0x82; }

  void check_end() {
    note_end(position_, 0);
    if (container() != SF_FORMAT_OGG && has_unread_sound(file_, offset_) && !starts_chunk(file_, offset_)) {
      note_damage("data follows the end that its header states");
    }
  }

  static SndfileSource& from(void* self) { return *static_cast<SndfileSource*>(self); }
  static sf_count_t file_size(void* self) { return from(self).file_.size(); }
  static sf_count_t tell(void* self) { return from(self).offset_; }

  static sf_count_t seek_bytes(sf_count_t offset, int whence, void* self) {
    const int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : file_size(self);
    int64_t target = 0;
    if (__builtin_add_overflow(base, offset, &target) || target < 0) return -1;
    return from(self).offset_ = target;
  }

  static sf_count_t read_bytes(void* out, sf_count_t count, void* self) {
    const int64_t got = from(self).file_.read(tell(self), out, count);
    from(self).offset_ += got;
    return got;
  }

  FileBytes& file_;
  int64_t offset_ = 0;    // bytes
  int64_t position_ = 0;  // frames
  SF_INFO info_{};
  Owned<SNDFILE, sf_close> handle_;
};

}  // namespace

std::unique_ptr<Source> open_with_sndfile(FileBytes& file, const Framing& framing) {
  if (!framing.suits_sndfile) return nullptr;
  auto source = std::make_unique<SndfileSource>(file, framing);
  if (!source->open()) return nullptr;
  return source;
}

}  // namespace shmt::audio
