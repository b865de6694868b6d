#include "libshm/cuda/pinned_pool.hpp"

#include "libshm/base/error.hpp"

namespace shmt::cuda {

PinnedPool::~PinnedPool() {
  if_possible([&] { unlock_all(); });
}

void PinnedPool::unlock_all() {
  if (locked_.empty()) return;
  const ContextScope context(ordinal_);
  for (std::byte* page : locked_) driver().cuMemHostUnregister(page);
  locked_.clear();
}

void PinnedPool::copy(uint64_t offset, const Buffer& caller, Direction direction) {
  const int ordinal = device_of(caller);  // first: it throws in a forked child, where the mutex may be held
  const std::lock_guard lock(mutex_);
  if (const uint64_t shrinks = header_.pool_shrinks; shrinks != std::exchange(shrinks_, shrinks))
    unlock_all();
  if (locked_.empty()) ordinal_ = ordinal;

  const ContextScope context(ordinal_);
  std::byte* const start = view_.at(offset, caller.bytes);
  for (std::byte* page = start - offset % kHugePage; page < start + caller.bytes; page += kHugePage) {
    if (locked_.contains(page)) continue;
    // A page that the system will not lock is only slower to copy.
    if (driver().cuMemHostRegister_v2(page, kHugePage, kRegisterPortable) != kSuccess) break;
    locked_.insert(page);
  }
  cuda::copy(reinterpret_cast<Address>(start), std::nullopt, caller, direction, kHugePage);
}

}  // namespace shmt::cuda
