#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "daemon/media/audio/samples.hpp"

namespace shmt::audio {

// A decoder of a file's sound, from front to back.
class Source {
 public:
  Source() = default;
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
  std::optional<std::string> damage;     // the first sign so far that sound is missing or wrong

 protected:
  void note_damage(const std::string& sign) {
    if (!damage) damage = sign;
  }
};

// nullptr for a file that libsndfile cannot read, or would not read whole.
std::unique_ptr<Source> open_with_sndfile(int fd);

// Throws BadMedia.
std::unique_ptr<Source> open_with_ffmpeg(int fd);

}  // namespace shmt::audio
