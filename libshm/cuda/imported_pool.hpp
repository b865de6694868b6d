// A device pool as this process knows it. It is mapped when its bytes are first needed, since that takes a
// context.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "libshm/cuda/device_mapping.hpp"

namespace shmt::cuda {

struct PoolIdentity {
  uint64_t epoch;
  uint64_t bytes;
  Uuid uuid;
  IpcHandle handle;
  bool is_shared_by_fd;
};

// Asks the daemon for a pool's descriptor. Gives none if that pool has gone.
using FetchDescriptor = std::function<UniqueFd(const PoolIdentity&)>;

// Not for the child of a fork, whose mutex may be held: driver() refuses that first.
class ImportedPool {
 public:
  // `lock` is the segment that the pool's holder keeps locked.
  ImportedPool(const PoolIdentity& pool, UniqueFd lock, FetchDescriptor fetch);

  bool holder_lives() const;
  // Throws NotFound if the memory is gone, or undefined, for this process.
  void check_usable(Access access) const;
  Address base(Access access);
  // Before a copy between the pool and another device.
  void connect(int peer, Access access);

  const PoolIdentity identity;
  const int ordinal;

 private:
  struct Mapped {
    std::unique_ptr<const DeviceMapping> mapping;
    std::atomic<bool> exists = false;
    std::set<int> peers;
  };

  size_t index_for(Access access) const {
    return identity.is_shared_by_fd && access == Access::kWrite ? 1 : 0;
  }
  std::unique_ptr<const DeviceMapping> map(Access access) const;

  UniqueFd lock_;
  FetchDescriptor fetch_;
  std::mutex mutex_;
  std::array<Mapped, 2> mapped_;
};

}  // namespace shmt::cuda
