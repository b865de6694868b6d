#include "libshm/cuda/session_memory.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/process/fork.hpp"

namespace shmt::cuda {

std::optional<uint8_t> SessionMemory::find_pool(int ordinal) const {
  const Uuid uuid = device_uuid(ordinal);
  for (uint32_t row = 0; row < registry_.devices.size(); ++row) {
    if (registry_.devices[row].epoch != 0 && registry_.devices[row].uuid == uuid)
      return static_cast<uint8_t>(row);
  }
  return std::nullopt;
}

uint8_t SessionMemory::pool_on(int ordinal) const {
  if (const auto row = find_pool(ordinal)) return *row;
  fail(SHMT_UNSUPPORTED, "the daemon has no pool on CUDA device {} (start it with --cuda-pool {}:SIZE)",
       ordinal, uuid_text(device_uuid(ordinal)));
}

// Nothing if the pool has gone.
std::shared_ptr<ImportedPool> SessionMemory::import(const Entry& entry) {
  std::unique_lock lock(process_mutex());
  auto pool = pools_[entry.device];
  lock.unlock();
  if (pool && pool->identity.epoch == entry.device_epoch) return pool;

  const DeviceRecord& record = registry_.devices.wrapped(entry.device);
  const PoolIdentity identity{entry.device_epoch, record.bytes, record.uuid, record.ipc_handle,
                              record.fd_epoch == entry.device_epoch};
  std::atomic_thread_fence(std::memory_order_acquire);
  if (record.epoch != identity.epoch) return nullptr;
  UniqueFd holder = open_segment(names_.device_lock(identity.epoch), Access::kRead);
  if (!is_locked(holder.get())) return nullptr;

  auto fresh = std::make_shared<ImportedPool>(identity, std::move(holder), fetch_);
  lock.lock();
  pool = std::exchange(pools_[entry.device], fresh);
  lock.unlock();  // closing the earlier pool can be slow
  return fresh;
}

std::unique_ptr<Use> SessionMemory::use(const Entry& entry, std::string_view key, Access access) {
  driver();
  auto pool = import(entry);
  if (!pool || !pool->holder_lives()) {
    fail(SHMT_NOT_FOUND, "object {} is gone: its device memory went with the daemon that held it",
         quote(key));
  }
  return std::make_unique<Use>(std::move(pool), entry.offset, access);
}

void SessionMemory::copy_host(std::byte* host, std::optional<uint64_t> pool_offset, const Buffer& caller,
                              Direction direction) {
  if (pinned_ && pool_offset) return pinned_pool_.copy(*pool_offset, caller, direction);
  copy(reinterpret_cast<Address>(host), std::nullopt, caller, direction);
}

void SessionMemory::pin() {
  driver();
  pin_lazily();
}

}  // namespace shmt::cuda
