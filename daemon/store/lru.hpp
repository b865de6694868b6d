// Objects in order of last use. The daemon does not see reads, so the order is corrected from the clients'
// stamps, and only as far as an eviction needs it.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <unordered_map>

namespace shmt {

class Lru {
 public:
  // When a client last leased the object, but no later than now.
  using LastUse = std::function<uint64_t(uint64_t id)>;
  struct Item {
    uint64_t used_ns;
    uint64_t bytes;
  };

  void add(uint64_t id, Item item);
  Item remove(uint64_t id);
  bool contains(uint64_t id) const { return items_.contains(id); }
  size_t size() const { return items_.size(); }
  uint64_t bytes() const { return bytes_; }
  uint64_t bytes(uint64_t id) const { return items_.at(id).bytes; }
  uint64_t used_ns(uint64_t id) const { return items_.at(id).used_ns; }

  // Calls `visit` from the least recently used on, until it returns false, and then returns false too. It
  // must not add or remove.
  bool visit_oldest(const LastUse& last_use, const std::function<bool(uint64_t id)>& visit);
  // There must be one.
  uint64_t oldest(const LastUse& last_use);
  // About half were last used before this. 0 if it finds none.
  uint64_t sample_median_use(const LastUse& last_use) const;

 private:
  std::set<std::pair<uint64_t, uint64_t>> order_;  // times and ids
  std::unordered_map<uint64_t, Item> items_;
  uint64_t bytes_ = 0;
};

}  // namespace shmt
