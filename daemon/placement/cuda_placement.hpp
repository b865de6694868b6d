// The `cuda` placement: slices of device pools, which other processes hold.
#pragma once

#include <map>

#include "daemon/placement/placement.hpp"
#include "daemon/registry/instance.hpp"

namespace shmt {

struct DevicePool {
  uint64_t epoch;
  uint64_t bytes;
  std::array<uint8_t, 16> uuid;
  std::array<uint8_t, 64> ipc_handle;
  bool is_shared_by_fd;
  // Copies the start of a file to an offset in the pool. It blocks, and may be called from any thread.
  std::function<void(int source, uint64_t offset, uint64_t bytes)> upload;
};

class CudaPlacement : public PlacementMemory {
 public:
  CudaPlacement(const Instance& instance, const Registry& registry)
      : instance_(instance), registry_(registry) {}

  Budget budget(uint8_t device) const override { return device; }
  Usage usage(uint8_t device) const override;
  bool outlasts_daemon() const override { return false; }

  bool find(Allocation& allocation) const override;
  bool occupy(const Allocation& allocation) override;
  void vacate(const Allocation& allocation) override;
  DraftWriter writer(uint64_t id) override;

  void forget_earlier_pools();
  void add_pool(uint8_t row, const DevicePool& pool);
  void drop_pool(uint8_t row);
  // Of all pools together.
  Usage total() const;

 private:
  struct Row {
    DevicePool pool;
    Extents extents;
    uint64_t reserved = 0;
  };

  // Null if the pool that it lay in is lost.
  Row* row_of(const Allocation& allocation);

  const Instance& instance_;
  const Registry& registry_;
  std::map<uint8_t, Row> rows_;
};

}  // namespace shmt
