// A session's CUDA state. Nothing here touches the driver until a call needs it.
#pragma once

#include <map>

#include "libshm/cuda/pinned_pool.hpp"
#include "libshm/cuda/use.hpp"
#include "libshm/format/names.hpp"
#include "libshm/format/registry_view.hpp"

namespace shmt::cuda {

class SessionMemory {
 public:
  SessionMemory(const RegistryView& registry, const SegmentNames& names, int pool_fd, FetchDescriptor fetch)
      : registry_(registry),
        names_(names),
        fetch_(std::move(fetch)),
        pinned_pool_(pool_fd, registry.header()) {}

  // The row in the registry's device table for this process's device. Throws Unsupported, with the reason, if
  // there is no such device; pool_on also if it has no pool.
  std::optional<uint8_t> find_pool(int ordinal) const;
  uint8_t pool_on(int ordinal) const;

  // Throws NotFound if the entry's pool has been lost.
  std::unique_ptr<Use> use(const Entry& entry, std::string_view key, Access access);

  // Between host memory, which may be in the pool, and the caller's device memory.
  void copy_host(std::byte* host, std::optional<uint64_t> pool_offset, const Buffer& caller,
                 Direction direction);

  void pin();
  void pin_lazily() { pinned_ = true; }
  bool pinned() const { return pinned_; }

 private:
  std::shared_ptr<ImportedPool> import(const Entry& entry);

  const RegistryView& registry_;
  const SegmentNames& names_;
  FetchDescriptor fetch_;
  std::map<uint8_t, std::shared_ptr<ImportedPool>> pools_;  // under process_mutex()
  PinnedPool pinned_pool_;
  std::atomic<bool> pinned_ = false;
};

}  // namespace shmt::cuda
