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
  std::optional<std::string> bad_end;  // damage that matters only if the clip reaches the file's end
  std::optional<std::string> untidy;
  // If libsndfile found the `damage`, after this many frames. Unless more can be decoded, it met only junk.
  std::optional<int64_t> last_good_frame;
  int64_t flac_block = 0;  // the most samples in one of a FLAC's frames
};

Framing inspect_framing(FileBytes& file);

// Whether a chunk of a WAV or AIFF file, or a tag, can start at `offset`.
bool starts_chunk_or_tag(FileBytes& file, int64_t offset);

// Whether the bytes from `offset` on look like uncompressed samples of that size, and not like junk.
bool looks_like_samples(FileBytes& file, int64_t offset, int sample_bytes);

}  // namespace shmt::audio
