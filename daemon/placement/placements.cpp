#include "daemon/placement/placements.hpp"

#include "libshm/base/error.hpp"

namespace shmt {
Placements::Placements(const Instance& instance, const Registry& registry, uint64_t capacity,
                       Executor& backing)
    : registry_(registry),
      host_(instance.pool(), registry.header(), capacity, backing),
      pool_(registry, host_, instance.pool()),
      named_(instance, registry, host_, backing),
      cuda_(instance, registry) {}

PlacementMemory& Placements::operator[](Placement placement) {
  switch (placement) {
    case Placement::kPool:
      return pool_;
    case Placement::kNamed:
      return named_;
    case Placement::kCuda:
      return cuda_;
  }
  fail(SHMT_INVALID_ARGUMENT, "{} is not a placement", static_cast<int>(placement));
}

void Placements::start() {
  host_.start();
  cuda_.forget_earlier_pools();
  publish_counters();
}

bool Placements::back_ahead(uint64_t bytes, const Executor::Done& done) {
  return host_.back_ahead(bytes, [this, done](const std::exception_ptr& failure) {
    publish_counters();
    done(failure);
  });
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
