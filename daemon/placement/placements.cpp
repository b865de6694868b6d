#include "daemon/placement/placements.hpp"

#include "libshm/base/error.hpp"

namespace shmt {
namespace {

class UnknownPlacement : public PlacementMemory {
 public:
  Budget budget(uint8_t) const override { return kHostBudget - 1; }
  Usage usage(uint8_t) const override { fail(SHMT_UNSUPPORTED, "this daemon does not know that placement"); }
  bool find(Allocation&) const override { return false; }
  bool occupy(const Allocation&) override { return true; }
  void vacate(const Allocation&) override {}
  DraftWriter writer(uint64_t) override { return nullptr; }
};

}  // namespace

Placements::Placements(const Instance& instance, const Registry& registry, uint64_t capacity,
                       Executor& backing)
    : registry_(registry),
      host_(instance.pool(), registry.header(), capacity, backing),
      pool_(registry, host_, instance.pool()),
      named_(instance, registry, host_, backing),
      cuda_(instance, registry) {}

PlacementMemory& Placements::operator[](Placement placement) {
  static UnknownPlacement unknown;
  const std::array<PlacementMemory*, 4> known{&pool_, &named_, &cuda_, &cuda_};
  const auto number = static_cast<size_t>(placement);
  return number < known.size() ? *known[number] : unknown;
}

void Placements::check_exists(Placement placement, uint8_t device) {
  PlacementMemory& memory = (*this)[placement];
  memory.usage(device);
  if (&memory == &cuda_) cuda_.check_sharing(placement, device);
}

void Placements::start() {
  host_.start();
  cuda_.forget_earlier_pools();
  publish_counters();
}

void Placements::reserve(const Allocation& allocation) {
  (*this)[allocation.placement].occupy(allocation);
  (*this)[allocation.placement].settle(allocation);
  publish_counters();
}

void Placements::release(const Allocation& allocation) {
  (*this)[allocation.placement].vacate(allocation);
  publish_counters();
}

void Placements::shrink(Allocation allocation, uint64_t bytes) {
  (*this)[allocation.placement].vacate(allocation);
  allocation.bytes = bytes;
  (*this)[allocation.placement].occupy(allocation);
  publish_counters();
}

void Placements::add_device_pool(uint8_t row, const DevicePool& pool) {
  cuda_.add_pool(row, pool);
  publish_counters();
}

void Placements::drop_device_pool(uint8_t row) {
  cuda_.drop_pool(row);
  publish_counters();
}

void Placements::publish_counters() {
  const Usage host = host_.usage(), devices = cuda_.total();
  registry_.set(Counter::kCapacityBytes, host.capacity);
  registry_.set(Counter::kReservedBytes, host.reserved);
  registry_.set(Counter::kCommittedBytes, host_.committed());
  registry_.set(Counter::kCudaCapacityBytes, devices.capacity);
  registry_.set(Counter::kCudaReservedBytes, devices.reserved);
}

}  // namespace shmt
