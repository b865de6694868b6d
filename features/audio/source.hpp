#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "features/audio/framing.hpp"
#include "features/audio/samples.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt::audio {

// A decoder of a file's sound, from front to back.
class Source {
 public:
  explicit Source(const Framing& framing) : damage(framing.damage), bad_end_(framing.bad_end) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // The next frames, valid until the next call; none at the end. `wanted` is a hint of how many are needed.
  virtual Block read(int64_t wanted) = 0;

  // Before the first read: moves to `frame` if that can be done exactly. Returns the new position.
  virtual int64_t seek(int64_t /*frame*/) { return 0; }

  int rate = 0;
  int channels = 0;
  std::optional<int64_t> stated_frames;  // what the header says, which may be wrong
  double start = 0;                      // seconds from the video's first frame to the first sample
  std::optional<std::string> damage;     // the first sign so far that sound is missing or wrong

 protected:
  void note_damage(const std::string& sign) {
    if (!damage) damage = sign;
  }

  // For when the sound has ended after `frames`. The stated length may be longer by `slack` seconds.
  void note_end(int64_t frames, double slack) {
    if (bad_end_) note_damage(*bad_end_);
    const double seconds = static_cast<double>(frames) / rate;
    const double stated = static_cast<double>(stated_frames.value_or(0)) / rate;
    if (stated - seconds > slack)
      note_damage(text("it ends early, after {:.2f} of {:.2f} s", seconds, stated));
  }

 private:
  std::optional<std::string> bad_end_;
};

// What a libsndfile source throws at a packet that does not decode, because it cannot read on after one.
struct DecodingStopped : std::runtime_error {
  using runtime_error::runtime_error;
};

// nullptr for a file that libsndfile cannot read, or would not read whole. `file` must outlive the source.
std::unique_ptr<Source> open_with_sndfile(FileBytes& file, const Framing& framing);

// Of the recipe it follows `track` and `align`. Throws BadMedia, or InvalidArgument for a missing track.
std::unique_ptr<Source> open_with_ffmpeg(int fd, const Framing& framing, const AudioRecipe& recipe);

}  // namespace shmt::audio
