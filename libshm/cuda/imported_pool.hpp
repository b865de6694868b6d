// A device pool, opened in this process, and one object's use of it.
#pragma once

#include <shmtensor/shmtensor.h>

#include <memory>
#include <set>

#include "libshm/base/unique_fd.hpp"
#include "libshm/cuda/copy.hpp"

namespace shmt::cuda {

struct PoolIdentity {
  uint64_t epoch;
  Uuid uuid;
  IpcHandle handle;
};

class ImportedPool {
 public:
  // `lock` is the segment that the pool's holder keeps locked.
  ImportedPool(const PoolIdentity& pool, UniqueFd lock);
  ImportedPool(const ImportedPool&) = delete;
  ImportedPool& operator=(const ImportedPool&) = delete;
  ~ImportedPool();

  // The memory is gone, or undefined, once its holder is.
  bool lost() const;

  const PoolIdentity identity;
  const int ordinal;
  const Address base;

 private:
  UniqueFd lock_;
};

struct Pointer {
  void* address;
  int ordinal;
};

// Its destructor waits for the work that may use the object, so it must run before the lease goes.
class Use {
 public:
  Use(std::shared_ptr<const ImportedPool> pool, uint64_t offset) : pool_(std::move(pool)), offset_(offset) {}
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use();

  // Offsets count from the object's start.
  Pointer expose(uint64_t offset, void* stream);
  void read(uint64_t offset, const Buffer& target) const { transfer(offset, target, Direction::kToCaller); }
  void write(uint64_t offset, const Buffer& source) const {
    transfer(offset, source, Direction::kFromCaller);
  }
  void describe(shmt_descriptor& descriptor) const;

  // Waits for every stream that an address was exposed to.
  void finish();

 private:
  void transfer(uint64_t offset, const Buffer& caller, Direction direction) const;
  void throw_if_lost() const;

  std::shared_ptr<const ImportedPool> pool_;
  uint64_t offset_;
  std::set<void*> streams_;  // under process_mutex()
};

}  // namespace shmt::cuda
