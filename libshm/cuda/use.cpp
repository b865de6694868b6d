#include "libshm/cuda/use.hpp"

#include <algorithm>

#include "libshm/cuda/late_releases.hpp"
#include "libshm/process/fork.hpp"

namespace shmt::cuda {

Use::~Use() {
  if_possible([&] { finish(); });
}

Pointer Use::expose(uint64_t offset, void* stream, Waiter waiter) {
  const Address base = pool_->base(access_);
  const std::lock_guard lock(process_mutex());
  // Another thread may release the object, and there that handle would mean another stream.
  (waiter == Waiter::kCaller ? callers_streams_ : background_streams_)
      .insert(reinterpret_cast<uintptr_t>(stream) == kPerThreadStream ? nullptr : stream);
  return {reinterpret_cast<void*>(base + offset_ + offset), pool_->ordinal};
}

void Use::transfer(uint64_t offset, const Buffer& caller, Direction direction) const {
  const Address base = pool_->base(access_);
  if (const int device = caller.on_device ? device_of(caller) : pool_->ordinal; device != pool_->ordinal)
    pool_->connect(device, access_);
  copy(base + offset_ + offset, pool_->ordinal, caller, direction);
  pool_->check_usable(access_);
}

void Use::zero(uint64_t bytes) const {
  const Address start = pool_->base(access_) + offset_;
  const ContextScope context(pool_->ordinal);
  void* const stream = own_stream(pool_->ordinal);
  check(driver().cuMemsetD8Async(start, 0, bytes, stream), "zero a draft");
  check(driver().cuStreamSynchronize(stream), "zero a draft");
}

void Use::describe(shmt_descriptor& descriptor) const {
  pool_->check_usable(access_);
  const PoolIdentity& pool = pool_->identity;
  descriptor.cuda_device = pool_->ordinal;
  std::ranges::copy(pool.handle, descriptor.cuda_ipc_handle);
  uuid_text(pool.uuid).copy(descriptor.cuda_device_uuid, sizeof descriptor.cuda_device_uuid - 1);
  descriptor.cuda_pool_id = pool.epoch;
  descriptor.cuda_pool_nbytes = pool.bytes;
}

void Use::wait_for(const std::set<void*>& streams) const {
  if (streams.empty()) return;
  const ContextScope context(pool_->ordinal);
  for (void* stream : streams) synchronize(stream);
}

void Use::finish() {
  std::unique_lock lock(process_mutex());
  callers_streams_.merge(std::exchange(background_streams_, {}));
  const std::set<void*> streams = callers_streams_;
  lock.unlock();
  wait_for(streams);
  // The caller may destroy a stream once the seal has waited for it. Later work that names none still keeps
  // the memory from reuse.
  lock.lock();
  if (std::exchange(callers_streams_, {}).contains(nullptr)) background_streams_.insert(nullptr);
}

void Use::finish_later(std::shared_ptr<const void> lease) noexcept {
  if_possible([&] {
    wait_for(std::exchange(callers_streams_, {}));
    if (background_streams_.empty()) return;
    try {
      release_after(background_streams_, pool_->ordinal, {pool_, lease});
    } catch (const std::exception&) {
      wait_for({nullptr});  // no thread was to be had, or a stream is another device's
    }
  });
  background_streams_.clear();
}

}  // namespace shmt::cuda
