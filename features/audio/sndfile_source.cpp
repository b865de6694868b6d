#include <sndfile.h>

#include <algorithm>
#include <vector>

#include "features/audio/source.hpp"
#include "libshm/base/owned.hpp"

namespace shmt::audio {
namespace {

// Large enough for few system calls, and small enough to stay in the CPU's cache until it is converted.
constexpr int64_t kBlockBytes = 128 * 1024;
constexpr int64_t kPaddingBytes = 256;
constexpr int64_t kPartialBlockBytes = 4096;  // of ADPCM, which is read in whole blocks

class SndfileSource : public Source {
 public:
  SndfileSource(FileBytes& file, const Framing& framing)
      : Source(framing), file_(file), flac_block_(framing.flac_block) {}

  bool open(const AudioRecipe& recipe) {
    SF_VIRTUAL_IO io{file_size, seek_bytes, read_bytes, nullptr, tell};
    handle_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
    file_.throw_if_unreadable();
    // A header that counts no frames was often just never completed, and FFmpeg reads past it.
    if (!handle_ || info_.frames == 0 || !suits(recipe)) return false;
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
      // FFmpeg tells how much a file lacks at its end, but passes over some corrupt frames without a word.
      if (is_in_last_flac_frame()) throw DecodingStopped();
      throw DecodingStopped(text("decoding fails near {:.2f} s", seconds(position_)),
                            container() == SF_FORMAT_FLAC ? std::optional(position_) : std::nullopt);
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
      throw DecodingStopped();
    }
    return position_;
  }

 private:
  int container() const { return info_.format & SF_FORMAT_TYPEMASK; }
  int encoding() const { return info_.format & SF_FORMAT_SUBMASK; }

  bool suits(const AudioRecipe& recipe) const {
    if (recipe.downmixes && info_.channels > 1) return false;
    if (recipe.decoder == SoundDecoder::kAuto) return is_exact_encoding();
    // Any decoder gives the same for these.
    const bool is_linear = encoding() >= SF_FORMAT_PCM_S8 && encoding() <= SF_FORMAT_DOUBLE;
    return is_linear || recipe.decoder == SoundDecoder::kSoundfile;
  }

  // For MP3 inside a WAV, libsndfile guesses the length and stops there. Releases before 1.1 lack the names.
  bool is_exact_encoding() const { return encoding() < 0x80 || encoding() > 0x82; }

  double seconds(int64_t frames) const { return static_cast<double>(frames) / rate; }

  int sample_bytes() const {
    if (encoding() == SF_FORMAT_PCM_16) return 2;
    if (encoding() == SF_FORMAT_PCM_24) return 3;
    if (encoding() == SF_FORMAT_PCM_32 || encoding() == SF_FORMAT_FLOAT) return 4;
    return encoding() == SF_FORMAT_DOUBLE ? 8 : 1;
  }

  bool is_in_last_flac_frame() const {
    return stated_frames ? *stated_frames - position_ <= flac_block_ : offset_ >= file_.size();
  }

  void check_end() {
    note_end(position_);
    if (has_bad_end()) return;
    if (position_ < stated_frames.value_or(0)) throw DecodingStopped();  // it is cut, or has gaps
    if (container() == SF_FORMAT_FLAC) return check_rest_of_flac();
    if (container() == SF_FORMAT_OGG || starts_chunk_or_tag(file_, offset_)) return;
    const int64_t rest = file_.size() - offset_;
    if (rest > kPartialBlockBytes && looks_like_samples(file_, offset_, sample_bytes())) {
      damage.push_back(text("{} bytes follow the {:.2f} s that its header states, and look like sound", rest,
                            seconds(position_)));
    } else if (rest > kPaddingBytes) {
      note_untidy(text("{} bytes follow the end that its header states", rest));
    }
  }

  // The decoder reads ahead, so it cannot tell where its last frame ended.
  void check_rest_of_flac() {
    constexpr int64_t kReadAheadBytes = 16384;
    if (file_.size() - offset_ <= kPaddingBytes) return;
    if (const auto next =
            file_.find({"fLaC\0\0\0\x22", 8}, std::max<int64_t>(offset_ - kReadAheadBytes, 1))) {
      damage.push_back(text("{} bytes follow that are another file, and are not read", file_.size() - *next));
    } else {
      note_untidy("data follows the end that its header states");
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
  int64_t flac_block_;
  int64_t offset_ = 0;    // bytes
  int64_t position_ = 0;  // frames
  SF_INFO info_{};
  Owned<SNDFILE, sf_close> handle_;
};

}  // namespace

std::unique_ptr<Source> open_with_sndfile(FileBytes& file, const Framing& framing,
                                          const AudioRecipe& recipe) {
  if (recipe.decoder == SoundDecoder::kAudioread) return nullptr;
  if (!framing.suits_sndfile && recipe.decoder != SoundDecoder::kSoundfile) return nullptr;
  auto source = std::make_unique<SndfileSource>(file, framing);
  if (!source->open(recipe)) return nullptr;
  return source;
}

}  // namespace shmt::audio
