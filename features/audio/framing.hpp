// Decoders often read a file that is cut short, or that has lost a page, without a word. This looks at the
// container's own framing for such signs.
#pragma once

#include <optional>
#include <string>

#include "features/file_bytes.hpp"

namespace shmt::audio {

struct Framing {
  bool suits_sndfile = false;          // WAV, AIFF, FLAC, or intact Ogg with one stream
  std::optional<std::string> damage;   // anywhere in the file
  std::optional<std::string> bad_end;  // matters only if the clip reaches the file's end
};

Framing inspect_framing(FileBytes& file);

// Whether a chunk of a WAV or AIFF file can start at `offset`.
bool starts_chunk(FileBytes& file, int64_t offset);

// Whether the bytes from `offset` on may be sound, rather than padding or a tag.
bool has_unread_sound(FileBytes& file, int64_t offset);

}  // namespace shmt::audio
