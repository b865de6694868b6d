// A best-fit allocator of ranges. It keeps only the free ones, in private memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace shmt {

class Extents {
 public:
  explicit Extents(uint64_t bytes, uint64_t start = 0) { release(start, bytes); }

  // The start of the tightest free range that `accept` agrees to, of the first few. Among equals the lowest
  // wins, so a put after a remove gets the memory that is still in the cache.
  template <typename Accept>
  std::optional<uint64_t> find(uint64_t bytes, Accept accept) const {
    if (bytes == 0) return 0;
    auto range = by_size_.lower_bound({bytes, 0});
    for (int tried = 0; tried < 16 && range != by_size_.end(); ++tried, ++range) {
      if (accept(range->second)) return range->second;
    }
    return std::nullopt;
  }
  std::optional<uint64_t> find(uint64_t bytes) const {
    return find(bytes, [](uint64_t) { return true; });
  }

  // The lowest offset from `first` to `last` that has the room, among the first few free ranges there.
  std::optional<uint64_t> find_between(uint64_t bytes, uint64_t first, uint64_t last) const;

  // False, and no change, unless the whole range is free.
  bool claim(uint64_t offset, uint64_t bytes);
  void release(uint64_t offset, uint64_t bytes);

 private:
  using Ranges = std::map<uint64_t, uint64_t>;

  void insert(uint64_t offset, uint64_t bytes);
  void erase(Ranges::iterator range);

  Ranges by_offset_;
  std::set<std::pair<uint64_t, uint64_t>> by_size_;
};

}  // namespace shmt
