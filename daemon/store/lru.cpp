#include "daemon/store/lru.hpp"

#include <algorithm>

namespace shmt {

void Lru::add(uint32_t slot, uint64_t used_ns, uint64_t bytes) {
  order_.emplace(used_ns, slot);
  used_ns_[slot] = used_ns;
  bytes_ += bytes;
}

void Lru::remove(uint32_t slot, uint64_t bytes) {
  order_.erase({used_ns_.extract(slot).mapped(), slot});
  bytes_ -= bytes;
}

void Lru::visit_oldest(uint64_t now_ns, const std::function<uint64_t(uint32_t)>& last_use,
                       const std::function<bool(uint32_t)>& visit) {
  for (auto item = order_.begin(); item != order_.end();) {
    const auto [known, slot] = *item;
    // No later than now, so that the walk ends whatever clients write.
    const uint64_t used = std::min(last_use(slot), now_ns);
    if (used > known) {
      order_.emplace(used, slot);
      used_ns_[slot] = used;
      item = order_.erase(item);
    } else if (visit(slot)) {
      ++item;
    } else {
      return;
    }
  }
}

}  // namespace shmt
