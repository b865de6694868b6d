// Taking over from an earlier daemon, which may have died between any two stores.
#include "daemon/store/store.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {

Store::Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock)
    : instance_(instance),
      clock_(std::move(clock)),
      registry_(instance.registry_memory(), instance.registry_backing()),
      placements_(instance, registry_, capacity, backing),
      tables_(instance, registry_.header()) {
  recover(capacity);
}

void Store::recover(uint64_t capacity) {
  registry_.limit_records(
      std::max(capacity / 4, 16 * kMiB));  // they are outside the capacity, so in step with it
  const std::vector<uint64_t> ids = registry_.ids();
  for (const uint64_t id : ids) placements_.claim(id);
  if (const uint64_t held = placements_.reserved(kHostBudget); held > capacity) {
    fail(SHMT_FULL, "they take {}, more than the capacity of {} (raise --capacity)", human_bytes(held),
         human_bytes(capacity));
  }

  // Nothing has been changed up to here.
  if (instance_.adopted()) instance_.renew_access();
  registry_.repair_index();
  for (size_t i = 0; i < kCounters.size(); ++i) {
    if (!kCounters[i].only_grows) registry_.counters[i] = 0;
  }
  placements_.start();
  for (const uint64_t id : ids) {
    track(id, 1);
    if (registry_.entry(id).placement == Placement::kCuda && is_live(registry_.state(id))) retire(id);
    if (registry_.state(id) == State::kOpen && final_rows(id)) settle_stream(id);
  }
  sweep();
}

void Store::lose_device_pool(uint8_t row) {
  placements_.drop_device_pool(row);
  for (const uint64_t id : registry_.ids()) {
    if (Allocation::of(registry_.entry(id)).budget() == row && is_live(registry_.state(id))) retire(id);
  }
}

}  // namespace shmt
