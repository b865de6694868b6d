#include "libshm/format/layout.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace shmt {

static_assert(std::endian::native == std::endian::little);
static_assert(std::atomic<Tag>::is_always_lock_free);

// Part of the layout, which is why it is not a library's: live registries and segment names depend on it.
uint64_t hash_text(std::string_view text, uint64_t seed) {
  const auto mix = [](uint64_t value) {
    const auto product = static_cast<unsigned __int128>(value) * 0x9e3779b97f4a7c15;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  };
  uint64_t hash = mix(seed ^ text.size());
  for (size_t at = 0; at < text.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, text.data() + at, std::min(sizeof word, text.size() - at));
    hash = mix(hash ^ word);
  }
  return mix(hash);
}

}  // namespace shmt
