// The names of the files in a folder of results. Each ends in a checksum of itself, by which a file is known
// for ours without being opened.
#pragma once

#include <string>
#include <string_view>

#include "features/recipe/source_identity.hpp"

namespace shmt::disk {

inline constexpr unsigned kShards = 256;

// `content` is the SHA-256 of the source.
std::string result_name(std::string_view content, std::string_view canonical_recipe,
                        std::string_view decoders);
// Of the memo of a source's content. Devices are numbered anew by each node and at each boot, and so is this.
std::string memo_name(const SourceIdentity& identity);
bool is_own_name(std::string_view name);

// The subfolder that a file lies in.
inline std::string_view shard_of(std::string_view name) { return name.substr(0, 2); }
std::string shard_name(unsigned number);

// Eight hexadecimal digits.
std::string crc32_text(std::string_view bytes);

}  // namespace shmt::disk
