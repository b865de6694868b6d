// The `pool` placement: slices of the one large segment.
#pragma once

#include "daemon/placement/host_memory.hpp"
#include "daemon/placement/placement.hpp"
#include "libshm/format/registry_view.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {

class PoolPlacement : public PlacementMemory {
 public:
  PoolPlacement(const RegistryView& registry, HostMemory& host, int pool)
      : registry_(registry), host_(host), pool_(pool) {}

  Budget budget(uint8_t) const override { return kHostBudget; }
  Usage usage(uint8_t) const override { return host_.usage(); }

  bool find(Allocation& allocation) const override;
  bool occupy(const Allocation& allocation) override {
    return host_.claim(allocation.offset, allocation.bytes);
  }
  void vacate(const Allocation& allocation) override { host_.release(allocation.offset, allocation.bytes); }
  void settle(const Allocation& allocation) override;
  uint64_t overdraft(uint8_t) const override { return host_.overdraft(); }

  bool can_hold_a_page(uint64_t bytes) const override { return bytes > 0 && bytes < kHugePage; }
  std::optional<uint64_t> where_stayers_gather() const override { return host_.stray_stayers_page(); }

  bool prepare(uint64_t id, const Executor::Done& done) override;
  DraftWriter writer(uint64_t id) override;

 private:
  const RegistryView& registry_;
  HostMemory& host_;
  int pool_;
  // Only the kernel writes through it, so a member who truncates the pool causes an error and no SIGBUS.
  std::shared_ptr<const Mapping> mapping_;
};

}  // namespace shmt
