// Every placement, by its number, and the counters of their memory.
#pragma once

#include "daemon/placement/cuda_placement.hpp"
#include "daemon/placement/named_placement.hpp"
#include "daemon/placement/pool_placement.hpp"

namespace shmt {

class Placements {
 public:
  Placements(const Instance& instance, const Registry& registry, uint64_t capacity, Executor& backing);

  PlacementMemory& operator[](Placement placement);
  Budget budget(const Allocation& allocation) {
    return (*this)[allocation.placement].budget(allocation.device);
  }
  Usage host_usage() const { return host_.usage(); }

  // After the entries of an earlier daemon have occupied their memory.
  void start();
  // As HostMemory::back_ahead.
  bool back_ahead(uint64_t bytes, const Executor::Done& done);
  // Occupies what find() has found.
  void reserve(const Allocation& allocation);
  void release(const Allocation& allocation);
  // Releases all but its first bytes.
  void shrink(Allocation allocation, uint64_t bytes);

  void add_device_pool(uint8_t row, const DevicePool& pool);
  void drop_device_pool(uint8_t row);
  const NamedPlacement& named() const { return named_; }

 private:
  void publish_counters();

  const Registry& registry_;
  HostMemory host_;
  PoolPlacement pool_;
  NamedPlacement named_;
  CudaPlacement cuda_;
};

}  // namespace shmt
