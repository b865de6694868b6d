#include "daemon/store/eviction_order.hpp"

#include <algorithm>
#include <unordered_set>

#include "daemon/store/sender.hpp"

namespace shmt {
namespace {

constexpr uint64_t kBytesPerWindowByte = 20;
constexpr uint64_t kBytesPerStrangersByte = 8;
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
  all_.add(id, item);
  if (policy_ == Eviction::kLru) return;
  if (policy_ == Eviction::kEpochs) {
    if (!earns_residence(entry)) add_to_window(id, item);
    return;
  }
  const bool is_known = returns_.note_made({id, entry.key_hash, item.bytes, clock_()}, all_, last_use());
  if (!is_known && !returns_.detector().sees_epochs()) return;
  if (entry.writer_table == kDaemonsTable) computed_ns_[id] = entry.created_ns;
  if (is_known) return add_to_window(id, item);
  strangers_.add(id, item);
}

void EvictionOrder::add_to_window(uint64_t id, Lru::Item item) {
  window_.add(id, item);
  // It overflows only if nothing was evicted from it, which means that there is room for more to stay.
  while (window_.size() > 1 && window_.bytes() > bytes() / kBytesPerWindowByte) {
    const uint64_t oldest = window_.oldest(last_use());
    if (is_awaited(oldest)) return;
    window_.remove(oldest);
    computed_ns_.erase(oldest);
  }
}

bool EvictionOrder::is_awaited(uint64_t id) const {
  const auto found = computed_ns_.find(id);
  return found != computed_ns_.end() && instance_.last_use(slot_of(id)) < found->second;
}

bool EvictionOrder::earns_residence(const Entry& entry) {
  history_.resize(kHistoryKeys);
  History& past = history_[entry.key_hash % kHistoryKeys];
  if (past.key_hash != entry.key_hash) {
    if (past.made_ns != 0 && ++past.collisions < kCollisionsToReplace) return false;
    past = {entry.key_hash};
  }
  const bool earned = past.made_before_ns > all_.used_ns(all_.oldest(last_use()));
  if (past.made_ns != entry.created_ns) past = {entry.key_hash, entry.created_ns, past.made_ns};
  return earned;
}

void EvictionOrder::remove(uint64_t id, const Entry& entry) {
  for (Lru* part : {&all_, &window_, &strangers_}) {
    if (part->contains(id)) part->remove(id);
  }
  computed_ns_.erase(id);
  if (const auto found = by_offset_.find(entry.offset); found != by_offset_.end() && found->second == id)
    by_offset_.erase(found);
}

void EvictionOrder::note_evicted(uint64_t id, const Entry& entry) {
  if (policy_ != Eviction::kAuto) return;
  returns_.note_evicted(entry.key_hash, std::max(all_.used_ns(id), last_use()(id)), all_);
}

void EvictionOrder::note_in_use(uint64_t id) {
  for (Lru* part : {&all_, &window_, &strangers_}) {
    if (part->contains(id)) part->add(id, {clock_(), part->remove(id).bytes});
  }
}

void EvictionOrder::visit(const std::function<bool(uint64_t)>& visit) {
  const Lru::LastUse stamps = last_use();
  if (policy_ != Eviction::kEpochs && !returns_.detector().sees_epochs()) {
    all_.visit_oldest(stamps, visit);
    return;
  }
  std::unordered_set<uint64_t> visited;
  bool wants_more = true;
  const auto visit_while = [&](Lru& part, const auto& may_go) {
    if (!wants_more) return;
    part.visit_oldest(stamps, [&](uint64_t id) {
      if (!may_go(id)) return false;
      if (visited.insert(id).second) wants_more = visit(id);
      return wants_more;
    });
  };
  visit_while(all_, [&](uint64_t id) { return all_.used_ns(id) < returns_.detector().stale_before_ns(); });
  uint64_t strangers_bytes = strangers_.bytes();
  visit_while(strangers_, [&](uint64_t id) {
    strangers_bytes -= strangers_.bytes(id);
    return strangers_bytes >= bytes() / kBytesPerStrangersByte && !is_awaited(id);
  });
  // Others go first while the window is under half its share, so that it has room to be of use.
  if (2 * window_.bytes() >= bytes() / kBytesPerWindowByte)
    visit_while(window_, [&](uint64_t id) { return !is_awaited(id); });
  visit_while(all_, [](uint64_t) { return true; });
}

}  // namespace shmt
