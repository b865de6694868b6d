#include "daemon/store/placements.hpp"

#include "libshm/format/error.hpp"

namespace shmt {

Placements::Placements(const Instance& instance, Registry& registry, uint64_t capacity, Executor& backing)
    : instance_(instance),
      registry_(registry),
      host_(instance.pool(), registry.header(), capacity, backing),
      named_(instance, registry, backing) {}

void Placements::claim(uint64_t id) {
  const Entry& entry = registry_.entry(id);
  if (entry.bytes > 2 * kMaxObjectBytes ||
      (entry.placement == Placement::kPool && !host_.claim(entry.offset, entry.bytes))) {
    fail(SHMT_UNSUPPORTED, "the registry is damaged in entry {}", slot_of(id));
  }
  if (entry.placement == Placement::kNamed) host_.claim_named(entry.bytes);
}

void Placements::start() {
  host_.start();
  for (uint32_t row = 0; row < registry_.devices.size(); ++row) registry_.devices[row].epoch = 0;
  for (const std::string& name : instance_.list(instance_.names().device_locks())) remove_segment(name);
  publish_counters();
}

uint64_t Placements::capacity(Budget budget) const {
  if (budget == kHostBudget) return host_.capacity();
  if (!devices_.contains(budget)) fail(SHMT_UNSUPPORTED, "the daemon has no pool on that CUDA device");
  return devices_.at(budget).bytes;
}

uint64_t Placements::reserved(Budget budget) const {
  return budget == kHostBudget ? host_.reserved() : devices_.at(budget).reserved;
}

std::optional<uint64_t> Placements::find(const Allocation& allocation) const {
  if (allocation.placement == Placement::kPool) return host_.find(allocation.bytes);
  if (allocation.placement != Placement::kNamed)
    return devices_.at(allocation.budget()).extents.find(allocation.bytes);
  return host_.has_room_for_named(allocation.bytes) ? std::optional<uint64_t>(0) : std::nullopt;
}

// Null if the pool that it lay in is lost.
Placements::DevicePool* Placements::pool_of(const Allocation& allocation) {
  const auto pool = devices_.find(allocation.budget());
  return pool != devices_.end() && pool->second.epoch == allocation.device_epoch ? &pool->second : nullptr;
}

void Placements::occupy(const Allocation& allocation) {
  if (allocation.placement == Placement::kPool) {
    host_.claim(allocation.offset, allocation.bytes);
  } else if (allocation.placement == Placement::kNamed) {
    host_.claim_named(allocation.bytes);
  } else if (DevicePool* pool = pool_of(allocation)) {
    pool->extents.claim(allocation.offset, allocation.bytes);
    pool->reserved += allocation.bytes;
  }
}

void Placements::vacate(const Allocation& allocation) {
  if (allocation.placement == Placement::kPool) {
    host_.release(allocation.offset, allocation.bytes);
  } else if (allocation.placement == Placement::kNamed) {
    host_.release_named(allocation.bytes);
  } else if (DevicePool* pool = pool_of(allocation)) {
    pool->extents.release(allocation.offset, allocation.bytes);
    pool->reserved -= allocation.bytes;
  }
}

bool Placements::reserve(Allocation& allocation) {
  const auto offset = find(allocation);
  if (!offset) return false;
  allocation.offset = *offset;
  if (allocation.placement == Placement::kCuda)
    allocation.device_epoch = devices_.at(allocation.budget()).epoch;
  occupy(allocation);
  host_.trim();
  publish_counters();
  return true;
}

void Placements::release(const Allocation& allocation) {
  vacate(allocation);
  publish_counters();
}

bool Placements::would_fit_without(const Allocation& allocation, std::span<const uint64_t> ids) {
  for (const uint64_t id : ids) vacate(Allocation::of(registry_.entry(id)));
  const bool fits = find(allocation).has_value();
  for (const uint64_t id : ids) occupy(Allocation::of(registry_.entry(id)));
  return fits;
}

bool Placements::prepare(uint64_t id, Executor::Done done) {
  const Entry& entry = registry_.entry(id);
  if (entry.placement == Placement::kPool) return host_.back(entry.offset, entry.bytes, std::move(done));
  if (entry.placement != Placement::kNamed) return true;
  named_.create(id, std::move(done));
  return false;
}

void Placements::add_device_pool(uint8_t row, uint64_t epoch, uint64_t bytes,
                                 const std::array<uint8_t, 16>& uuid,
                                 const std::array<uint8_t, 64>& ipc_handle) {
  devices_.emplace(row, DevicePool{epoch, bytes, Extents(bytes)});
  DeviceRecord& record = registry_.devices.wrapped(row);
  record.bytes = bytes;
  record.uuid = uuid;
  record.ipc_handle = ipc_handle;
  record.epoch = epoch;
  publish_counters();
}

void Placements::drop_device_pool(uint8_t row) {
  registry_.devices.wrapped(row).epoch = 0;
  devices_.erase(row);
  publish_counters();
}

void Placements::publish_counters() {
  uint64_t device_bytes = 0, device_reserved = 0;
  for (const auto& [row, pool] : devices_) {
    device_bytes += pool.bytes;
    device_reserved += pool.reserved;
  }
  registry_.set(Counter::kCapacityBytes, host_.capacity());
  registry_.set(Counter::kReservedBytes, host_.reserved());
  registry_.set(Counter::kCommittedBytes, host_.committed());
  registry_.set(Counter::kCudaCapacityBytes, device_bytes);
  registry_.set(Counter::kCudaReservedBytes, device_reserved);
}

}  // namespace shmt
