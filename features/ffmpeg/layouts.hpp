// What the layout of some formats tells about their end and their holes, and their demuxers do not.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "features/file_bytes.hpp"

namespace shmt::ffmpeg {

// The size of the file by its header, or 0.
int64_t stated_asf_size(const FileBytes& file);
int64_t stated_w64_size(const FileBytes& file);

// Where the index that closes a NUT file ends, or else the size of the file.
int64_t end_of_nut(FileBytes& file);

std::optional<std::string> find_lost_asf_packets(FileBytes& file);

// Whether its blocks stop inside one, or before the rest of the file. It may lack its trailer.
bool gif_breaks_off(FileBytes& file);
// Whether it stops inside a frame, or before the last that it announces. It may lack its end chunk.
bool apng_breaks_off(FileBytes& file);

}  // namespace shmt::ffmpeg
