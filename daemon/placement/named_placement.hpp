// The `named` placement: a segment for each tensor. Each has two links: a kept one from its creation, and
// from the seal a public one, which foreign readers are apt to unlink.
#pragma once

#include "daemon/placement/host_memory.hpp"
#include "daemon/registry/instance.hpp"

namespace shmt {

class NamedPlacement : public PlacementMemory {
 public:
  NamedPlacement(const Instance& instance, const Registry& registry, HostMemory& host, Executor& backing)
      : instance_(instance), registry_(registry), host_(host), backing_(backing) {}

  Budget budget(uint8_t) const override { return kHostBudget; }
  Usage usage(uint8_t) const override { return host_.usage(); }
  uint64_t charge(std::span<const TensorSpec> tensors, const ObjectLayout& layout) const override;

  bool find(Allocation& allocation) const override { return host_.has_room_for_named(allocation.bytes); }
  bool occupy(const Allocation& allocation) override;
  void vacate(const Allocation& allocation) override { host_.release_named(allocation.bytes); }
  void settle(const Allocation&) override { host_.trim(); }
  uint64_t overdraft(uint8_t) const override { return host_.overdraft(); }
  bool has_offsets() const override { return false; }

  bool prepare(uint64_t id, const Executor::Done& done) override;
  DraftWriter writer(uint64_t id) override;
  void publish(uint64_t id) override;
  void discard(uint64_t id) override;

  // Gives `name` back, if it is the public name of an object that was sealed and still has its memory.
  void restore(const std::string& name) const;
  // Restores every name, and deletes the segments that belong to no entry. Returns whether any are left.
  bool reconcile() const;

 private:
  size_t tensor_count(uint64_t id) const { return registry_.record(registry_.entry(id)).tensor_count(); }

  const Instance& instance_;
  const Registry& registry_;
  HostMemory& host_;
  Executor& backing_;
};

}  // namespace shmt
