#include "daemon/store/eviction_order.hpp"

#include <algorithm>

namespace shmt {
namespace {

constexpr uint64_t kBytesPerWindowByte = 20;
constexpr size_t kHistoryKeys = 1 << 18;
// If each collision replaced a key, a dataset with more keys than the history would leave none remembered.
constexpr uint32_t kCollisionsToReplace = 8;

}  // namespace

Lru::LastUse EvictionOrder::last_use() const {
  // No later than now, so that a walk ends whatever clients write.
  return [this, now = clock_()](uint64_t id) { return std::min(instance_.last_use(slot_of(id)), now); };
}

void EvictionOrder::add(uint64_t id, const Entry& entry, bool has_offset) {
  const Lru::Item item{entry.created_ns, entry.occupied_bytes()};
  if (has_offset && item.bytes > 0) by_offset_[entry.offset] = id;
  if (policy_ == Eviction::kLru || earns_residence(entry)) return residents_.add(id, item);

  window_.add(id, item);
  // The window overflows only if nothing was evicted from it, which means that there is room for residents.
  while (window_.size() > 1 && window_.bytes() > bytes() / kBytesPerWindowByte) {
    const uint64_t oldest = window_.oldest(last_use());
    residents_.add(oldest, window_.remove(oldest));
  }
}

bool EvictionOrder::earns_residence(const Entry& entry) {
  history_.resize(kHistoryKeys);
  History& past = history_[entry.key_hash % kHistoryKeys];
  if (past.key_hash != entry.key_hash) {
    if (past.made_ns != 0 && ++past.collisions < kCollisionsToReplace) return false;
    past = {entry.key_hash};
  }
  const bool earned = past.made_before_ns != 0 && residents_.size() > 0 &&
                      past.made_before_ns > residents_.used_ns(residents_.oldest(last_use()));
  if (past.made_ns != entry.created_ns) past = {entry.key_hash, entry.created_ns, past.made_ns};
  return earned;
}

void EvictionOrder::remove(uint64_t id, const Entry& entry) {
  (window_.contains(id) ? window_ : residents_).remove(id);
  if (const auto found = by_offset_.find(entry.offset); found != by_offset_.end() && found->second == id)
    by_offset_.erase(found);
}

void EvictionOrder::note_in_use(uint64_t id) {
  Lru& part = window_.contains(id) ? window_ : residents_;
  part.add(id, {clock_(), part.remove(id).bytes});
}

void EvictionOrder::visit(const std::function<bool(uint64_t)>& visit) {
  // Residents go only once those who earned residence have left the window at half its share.
  const bool window_first = 2 * window_.bytes() >= bytes() / kBytesPerWindowByte;
  const Lru::LastUse stamps = last_use();
  if ((window_first ? window_ : residents_).visit_oldest(stamps, visit))
    (window_first ? residents_ : window_).visit_oldest(stamps, visit);
}

}  // namespace shmt
