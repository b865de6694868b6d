#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "features/audio/framing.hpp"
#include "features/audio/samples.hpp"
#include "features/recipe/audio_recipe.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {

// A decoder of a file's sound, from front to back.
class Source {
 public:
  explicit Source(const Framing& framing) : bad_end_(framing.bad_end) {
    if (framing.damage) damage.push_back(*framing.damage);
    if (framing.untidy) note_untidy(*framing.untidy);
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // The next frames, valid until the next call; none at the end. `wanted` is a hint of how many are needed.
  virtual Block read(int64_t wanted) = 0;

  // Before the first read: moves to `frame` if that can be done exactly. Returns the new position.
  virtual int64_t seek(int64_t /*frame*/) { return 0; }

  // After the last read: completes `damage` and `warnings`.
  virtual void finish() {}

  int rate = 0;
  int channels = 0;
  std::optional<int64_t> stated_frames;  // what the header says, which may be wrong
  double start = 0;                      // seconds from the video's first frame to the first sample
  std::optional<double> vorbis_seconds;  // torchcodec's length of such a stream
  std::vector<std::string> damage;       // what sound is missing or wrong
  std::vector<std::string> warnings;     // of what costs no sound, or a last partial frame

 protected:
  // For when the sound has ended after `frames`.
  void note_end(int64_t frames) {
    if (bad_end_ && damage.empty())
      damage.push_back(text("{}; {:.2f} s can be read", *bad_end_, static_cast<double>(frames) / rate));
  }
  bool has_bad_end() const { return bad_end_.has_value(); }

  void note_untidy(std::string_view sign) { warnings.push_back(text("the file is untidy: {}", sign)); }

 private:
  std::optional<std::string> bad_end_;
};

// What a libsndfile source throws where it cannot read on, which leaves the file to FFmpeg.
struct DecodingStopped : std::exception {
  explicit DecodingStopped(std::optional<std::string> found = std::nullopt,
                           std::optional<int64_t> frames = std::nullopt)
      : damage(std::move(found)), last_good_frame(frames) {}

  std::optional<std::string> damage;  // unless it may be harmless
  std::optional<int64_t> last_good_frame;
};

// In a healthy file, an encoder's delay shifts the sound against the picture by less than this.
inline constexpr double kNotableShiftSeconds = 0.15;

// For the option `decoder`.
[[noreturn]] inline void refuse_as_decoder(std::string_view cause) {
  fail(SHMT_UNSUPPORTED,
       "the decoder's samples are not reproduced for this file, because {} (drop the option decoder)", cause);
}

// nullptr for a file that libsndfile cannot read, or would not read whole or as the recipe wants it. `file`
// must outlive the source.
std::unique_ptr<Source> open_with_sndfile(FileBytes& file, const Framing& framing, const AudioRecipe& recipe);

// Of the recipe it follows `track`, `align`, `decoder` and a downmix. Throws BadMedia, or InvalidArgument for
// a missing track.
std::unique_ptr<Source> open_with_ffmpeg(int fd, const Framing& framing, const AudioRecipe& recipe);

}  // namespace shmt::audio
