// The names of the files in a folder of results. Each name ends in its own checksum, so that our files can be
// told from others without opening them.
#pragma once

#include <string>
#include <string_view>

#include "features/recipe/source_identity.hpp"

namespace shmt::disk {

inline constexpr unsigned kShards = 256;

// `content` is the SHA-256 of the source.
std::string result_name(std::string_view content, std::string_view canonical_recipe,
                        std::string_view decoders);
// Of a result that a client has computed. No key gives a name that result_name() does.
std::string client_result_name(std::string_view key);
// The name of the memo that holds a source's SHA-256. It differs on each node and after each boot, because
// device numbers do.
std::string memo_name(const SourceIdentity& identity);
bool is_own_name(std::string_view name);
bool is_result_name(std::string_view name);
// The name of the mark that a deleted result leaves. A mark's is its own.
std::string mark_name(std::string_view name);

// The subfolder that a file lies in.
inline std::string_view shard_of(std::string_view name) { return name.substr(0, 2); }
std::string shard_name(unsigned number);
std::string path_in(std::string_view folder, std::string_view name);

// Eight hexadecimal digits.
std::string crc32_text(std::string_view bytes);

}  // namespace shmt::disk
