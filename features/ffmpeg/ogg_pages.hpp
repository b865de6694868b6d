// Decoders read an Ogg file that is cut short, or that has lost a page, without a word.
#pragma once

#include <optional>
#include <string>

#include "features/file_bytes.hpp"

namespace shmt::ffmpeg {

struct OggPages {
  bool is_plain = false;                  // one stream, with content, whose pages follow each other
  std::optional<std::string> hole;        // pages are corrupt or missing
  std::optional<std::string> cut;         // it stops inside a page
  std::optional<std::string> ragged_end;  // the same in a broadcast, or just short of the file's end
};

OggPages walk_ogg_pages(FileBytes& file);

}  // namespace shmt::ffmpeg
