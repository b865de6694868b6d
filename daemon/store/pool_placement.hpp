// The `pool` placement: slices of the one large segment.
#pragma once

#include "daemon/store/host_memory.hpp"
#include "daemon/store/placement.hpp"
#include "libshm/format/registry_view.hpp"

namespace shmt {

class PoolPlacement : public PlacementMemory {
 public:
  PoolPlacement(const RegistryView& registry, HostMemory& host) : registry_(registry), host_(host) {}

  Budget budget(uint8_t) const override { return kHostBudget; }
  Usage usage(uint8_t) const override { return host_.usage(); }

  bool find(Allocation& allocation) const override {
    const auto offset = host_.find(allocation.bytes);
    allocation.offset = offset.value_or(0);
    return offset.has_value();
  }
  bool occupy(const Allocation& allocation) override {
    return host_.claim(allocation.offset, allocation.bytes);
  }
  void vacate(const Allocation& allocation) override { host_.release(allocation.offset, allocation.bytes); }

  bool prepare(uint64_t id, const Executor::Done& done) override {
    const Allocation memory = Allocation::of(registry_.entry(id));
    return host_.back(memory.offset, memory.bytes, done);
  }

 private:
  const RegistryView& registry_;
  HostMemory& host_;
};

}  // namespace shmt
