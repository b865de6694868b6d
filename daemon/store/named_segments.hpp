// The segments of `named` objects. Each has two links: a kept one from its creation, and from the seal a
// public one, which foreign readers are apt to unlink.
#pragma once

#include "daemon/loop/executor.hpp"
#include "daemon/store/instance.hpp"

namespace shmt {

class NamedSegments {
 public:
  NamedSegments(const Instance& instance, const Registry& registry, Executor& backing)
      : instance_(instance), registry_(registry), backing_(backing) {}

  // What such tensors take from the budget.
  static uint64_t charge(std::span<const TensorSpec> tensors);

  void create(uint64_t id, Executor::Done done);
  void publish(uint64_t id) const;
  void remove(uint64_t id);

  // Gives `name` back, if it is the public name of an object that was sealed and still has its memory.
  void restore(const std::string& name) const;
  // Restores every name, and deletes the segments that belong to no entry. Returns whether any are left.
  bool reconcile() const;

 private:
  size_t tensor_count(uint64_t id) const { return registry_.record(registry_.entry(id)).tensor_count(); }

  const Instance& instance_;
  const Registry& registry_;
  Executor& backing_;
};

}  // namespace shmt
