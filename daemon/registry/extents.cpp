#include "daemon/registry/extents.hpp"
#include <algorithm>

namespace shmt {

std::optional<uint64_t> Extents::find_between(uint64_t bytes, uint64_t first, uint64_t last) const {
  auto range = by_offset_.upper_bound(first);
  if (range != by_offset_.begin()) --range;
  for (int tried = 0; tried < 64 && range != by_offset_.end() && range->first <= last; ++tried, ++range) {
    const uint64_t start = std::max(range->first, first);
    if (start + bytes <= range->first + range->second) return start;
  }
  return std::nullopt;
}

bool Extents::claim(uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return true;
  auto range = by_offset_.upper_bound(offset);
  if (range == by_offset_.begin()) return false;
  const auto [start, size] = *--range;
  const uint64_t before = offset - start;
  if (before >= size || bytes > size - before) return false;
  erase(range);
  insert(start, before);
  insert(offset + bytes, size - before - bytes);
  return true;
}

void Extents::release(uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return;
  if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
    bytes += next->second;
    erase(next);
  }
  if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
    --before;
    if (before->first + before->second == offset) {
      offset = before->first;
      bytes += before->second;
      erase(before);
    }
  }
  insert(offset, bytes);
}

void Extents::insert(uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return;
  by_offset_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void Extents::erase(Ranges::iterator range) {
  by_size_.erase({range->second, range->first});
  by_offset_.erase(range);
}

}  // namespace shmt
