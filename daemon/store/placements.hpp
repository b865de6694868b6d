// An object's memory, whichever placement it has.
#pragma once

#include <map>

#include "daemon/store/host_memory.hpp"
#include "daemon/store/named_segments.hpp"

namespace shmt {

// Memory that objects compete for: the host's, or a row of the device table.
using Budget = int;
inline constexpr Budget kHostBudget = -1;
constexpr Budget budget_of(Placement placement, uint8_t device) {
  return placement == Placement::kCuda ? device : kHostBudget;
}

struct Allocation {
  Placement placement;
  uint8_t device;
  uint64_t bytes;
  uint64_t offset = 0;
  uint64_t device_epoch = 0;

  static Allocation of(const Entry& entry) {
    return {entry.placement, entry.device, entry.bytes, entry.offset, entry.device_epoch};
  }
  Budget budget() const { return budget_of(placement, device); }
};

class Placements {
 public:
  Placements(const Instance& instance, Registry& registry, uint64_t capacity, Executor& backing);

  // For an entry that an earlier daemon left. Throws Unsupported if it overlaps another.
  void claim(uint64_t id);
  // After the last claim. Forgets the earlier daemon's device pools.
  void start();

  // Throws Unsupported for a device with no pool.
  uint64_t capacity(Budget budget) const;
  uint64_t reserved(Budget budget) const;

  // Sets the offset and the epoch. False if there is no room.
  bool reserve(Allocation& allocation);
  void release(const Allocation& allocation);
  // Whether there would be room if these entries were freed. Changes nothing.
  bool would_fit_without(const Allocation& allocation, std::span<const uint64_t> ids);
  // True if a draft's memory can be written. Otherwise it calls `done` once it can, or never will.
  bool prepare(uint64_t id, Executor::Done done);

  void add_device_pool(uint8_t row, uint64_t epoch, uint64_t bytes, const std::array<uint8_t, 16>& uuid,
                       const std::array<uint8_t, 64>& ipc_handle);
  void drop_device_pool(uint8_t row);

  NamedSegments& named() { return named_; }

 private:
  struct DevicePool {
    uint64_t epoch;
    uint64_t bytes;
    Extents extents;
    uint64_t reserved = 0;
  };

  std::optional<uint64_t> find(const Allocation& allocation) const;
  DevicePool* pool_of(const Allocation& allocation);
  void occupy(const Allocation& allocation);
  void vacate(const Allocation& allocation);
  void publish_counters();

  const Instance& instance_;
  Registry& registry_;
  HostMemory host_;
  NamedSegments named_;
  std::map<Budget, DevicePool> devices_;
};

}  // namespace shmt
