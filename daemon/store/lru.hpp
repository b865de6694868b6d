// Evictable objects in order of last use. The daemon does not see reads, so the order is corrected from the
// clients' stamps, and only as far as an eviction needs it.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <unordered_map>

namespace shmt {

class Lru {
 public:
  void add(uint32_t slot, uint64_t used_ns, uint64_t bytes);
  void remove(uint32_t slot, uint64_t bytes);
  uint64_t bytes() const { return bytes_; }

  // Calls `visit` from the least recently used on, until it returns false. It must not add or remove.
  void visit_oldest(uint64_t now_ns, const std::function<uint64_t(uint32_t)>& last_use,
                    const std::function<bool(uint32_t)>& visit);

 private:
  std::set<std::pair<uint64_t, uint32_t>> order_;
  std::unordered_map<uint32_t, uint64_t> used_ns_;
  uint64_t bytes_ = 0;
};

}  // namespace shmt
