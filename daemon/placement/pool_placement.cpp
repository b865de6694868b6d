#include "daemon/placement/pool_placement.hpp"

#include "libshm/base/system.hpp"

namespace shmt {

bool PoolPlacement::find(Allocation& allocation) const {
  auto offset = allocation.is_stayer ? host_.find_among_stayers(allocation.bytes) : std::nullopt;
  if (!offset && !allocation.only_among_stayers) offset = host_.find(allocation.bytes);
  allocation.offset = offset.value_or(0);
  return offset.has_value();
}

void PoolPlacement::settle(const Allocation& allocation) {
  if (allocation.is_stayer) host_.note_stayer(allocation.offset);
  host_.trim();
}

bool PoolPlacement::prepare(uint64_t id, const Executor::Done& done) {
  const Allocation memory = Allocation::of(registry_.entry(id));
  return host_.back(memory.offset, memory.bytes, done);
}

DraftWriter PoolPlacement::writer(uint64_t id) {
  if (!mapping_) mapping_ = std::make_shared<Mapping>(pool_, Access::kWrite, 0, registry_.header().pool_span);
  const std::shared_ptr<std::byte> memory(mapping_, mapping_->data() + registry_.entry(id).offset);
  const auto copy = [memory](int source, uint64_t offset, uint64_t bytes) {
    read_at(source, {memory.get() + offset, bytes}, 0);
  };
  return {copy, memory};
}

}  // namespace shmt
