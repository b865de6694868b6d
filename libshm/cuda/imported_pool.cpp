#include "libshm/cuda/imported_pool.hpp"

#include "libshm/base/system.hpp"

namespace shmt::cuda {
namespace {

int visible_ordinal(const Uuid& uuid) {
  if (const auto ordinal = find_device(uuid)) return *ordinal;
  fail(SHMT_UNSUPPORTED, "the object is on {}, which this process cannot see (check CUDA_VISIBLE_DEVICES)",
       uuid_text(uuid));
}

[[noreturn]] void fail_lost() {
  fail(SHMT_NOT_FOUND, "the object's device memory went with the daemon that held it");
}

}  // namespace

ImportedPool::ImportedPool(const PoolIdentity& pool, UniqueFd lock, FetchDescriptor fetch)
    : identity(pool), ordinal(visible_ordinal(pool.uuid)), lock_(std::move(lock)), fetch_(std::move(fetch)) {}

bool ImportedPool::holder_lives() const { return is_locked(lock_.get()); }

// A lost pool gets no new objects, so where a mapping keeps the memory, that keeps its bytes too.
void ImportedPool::check_usable(Access access) const {
  const bool is_kept = identity.is_shared_by_fd && mapped_[index_for(access)].exists;
  if (!is_kept && !holder_lives()) fail_lost();
}

std::unique_ptr<const DeviceMapping> ImportedPool::map(Access access) const {
  if (!identity.is_shared_by_fd) return std::make_unique<HandleMapping>(identity.handle, ordinal);
  const UniqueFd fd = fetch_(identity);
  if (!fd) fail_lost();
  return std::make_unique<DescriptorMapping>(fd.get(), identity.bytes, ordinal, access);
}

Address ImportedPool::base(Access access) {
  driver();
  check_usable(access);
  Mapped& mapped = mapped_[index_for(access)];
  const std::lock_guard lock(mutex_);
  if (!mapped.exists) mapped.mapping = map(access);
  mapped.exists = true;
  return mapped.mapping->base();
}

void ImportedPool::connect(int peer, Access access) {
  base(access);
  Mapped& mapped = mapped_[index_for(access)];
  const std::lock_guard lock(mutex_);
  if (mapped.peers.insert(peer).second && enable_peer_access(peer, ordinal)) mapped.mapping->admit(peer);
}

}  // namespace shmt::cuda
