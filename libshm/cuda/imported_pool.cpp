#include "libshm/cuda/imported_pool.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/fork.hpp"

namespace shmt::cuda {
namespace {

int visible_ordinal(const Uuid& uuid) {
  if (const auto ordinal = find_device(uuid)) return *ordinal;
  fail(SHMT_UNSUPPORTED, "the object is on {}, which this process cannot see (check CUDA_VISIBLE_DEVICES)",
       uuid_text(uuid));
}

// The driver counts the opens of one handle in a context, so several clients in a process share one mapping.
Address open_handle(const IpcHandle& handle, int ordinal) {
  const ContextScope context(ordinal);
  Address address = 0;
  check(driver().cuIpcOpenMemHandle_v2(&address, handle, kLazyPeerAccess), "open the device pool");
  return address;
}

// For destructors: a context that has failed, or is shutting down, runs nothing more.
void if_possible(const auto& cleanup) noexcept {
  try {
    if (driver_is_loaded()) cleanup();
  } catch (const Error&) {
  }
}

}  // namespace

ImportedPool::ImportedPool(const PoolIdentity& pool, UniqueFd lock)
    : identity(pool),
      ordinal(visible_ordinal(pool.uuid)),
      base(open_handle(pool.handle, ordinal)),
      lock_(std::move(lock)) {}

ImportedPool::~ImportedPool() {
  if_possible([&] {
    const ContextScope context(ordinal);
    driver().cuIpcCloseMemHandle(base);
  });
}

bool ImportedPool::lost() const { return !is_locked(lock_.get()); }

Use::~Use() {
  if_possible([&] { finish(); });
}

void Use::throw_if_lost() const {
  if (pool_->lost()) fail(SHMT_NOT_FOUND, "the object's device memory went with the daemon that held it");
}

Pointer Use::expose(uint64_t offset, void* stream) {
  driver();
  throw_if_lost();
  const std::lock_guard lock(process_mutex());
  // Another thread may release the object, and there that handle would mean another stream.
  streams_.insert(reinterpret_cast<uintptr_t>(stream) == kPerThreadStream ? nullptr : stream);
  return {reinterpret_cast<void*>(pool_->base + offset_ + offset), pool_->ordinal};
}

void Use::transfer(uint64_t offset, const Buffer& caller, Direction direction) const {
  throw_if_lost();
  copy(pool_->base + offset_ + offset, pool_->ordinal, caller, direction);
  throw_if_lost();
}

void Use::describe(shmt_descriptor& descriptor) const {
  throw_if_lost();
  descriptor.cuda_device = pool_->ordinal;
  std::ranges::copy(pool_->identity.handle, descriptor.cuda_ipc_handle);
  uuid_text(pool_->identity.uuid).copy(descriptor.cuda_device_uuid, sizeof descriptor.cuda_device_uuid - 1);
}

void Use::finish() {
  std::unique_lock lock(process_mutex());
  const std::set<void*> streams = streams_;
  lock.unlock();
  if (streams.empty()) return;
  const ContextScope context(pool_->ordinal);
  for (void* stream : streams) synchronize(stream);
  // The caller may destroy a stream once the seal has waited for it.
  lock.lock();
  std::erase_if(streams_, [](void* stream) { return stream != nullptr; });
}

}  // namespace shmt::cuda
