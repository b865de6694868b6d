#include "daemon/store/lru.hpp"

#include <algorithm>
#include <vector>

namespace shmt {

void Lru::add(uint64_t id, Item item) {
  order_.emplace(item.used_ns, id);
  items_[id] = item;
  bytes_ += item.bytes;
}

Lru::Item Lru::remove(uint64_t id) {
  const Item item = items_.extract(id).mapped();
  order_.erase({item.used_ns, id});
  bytes_ -= item.bytes;
  return item;
}

bool Lru::visit_oldest(const LastUse& last_use, const std::function<bool(uint64_t)>& visit) {
  for (auto place = order_.begin(); place != order_.end();) {
    const auto [known, id] = *place;
    if (const uint64_t used = last_use(id); used > known) {
      order_.emplace(used, id);
      items_.at(id).used_ns = used;
      place = order_.erase(place);
    } else if (visit(id)) {
      ++place;
    } else {
      return false;
    }
  }
  return true;
}

uint64_t Lru::oldest(const LastUse& last_use) {
  visit_oldest(last_use, [](uint64_t) { return false; });
  return order_.begin()->second;
}

uint64_t Lru::sample_median_use(const LastUse& last_use) const {
  constexpr size_t kSampledBuckets = 64;
  std::vector<uint64_t> times;
  const size_t buckets = items_.bucket_count(), step = buckets / kSampledBuckets + 1;
  for (size_t bucket = 0; bucket < buckets; bucket += step) {
    if (const auto item = items_.begin(bucket); item != items_.end(bucket))
      times.push_back(std::max(item->second.used_ns, last_use(item->first)));
  }
  std::ranges::sort(times);
  return times.empty() ? 0 : times[times.size() / 2];
}

}  // namespace shmt
