// One object's use of a device pool, and the order between the program's work on it and the end of its lease.
#pragma once

#include <shmtensor/shmtensor.h>

#include "libshm/cuda/copy.hpp"
#include "libshm/cuda/imported_pool.hpp"

namespace shmt::cuda {

struct Pointer {
  void* address;
  int ordinal;
};

// Who waits for the work on an address, when the object is released.
enum class Waiter { kCaller, kBackground };

// Its destructor waits for the work that may use the object, so it must run before the lease goes.
class Use {
 public:
  Use(std::shared_ptr<ImportedPool> pool, uint64_t offset, Access access)
      : pool_(std::move(pool)), offset_(offset), access_(access) {}
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use();

  // Maps the pool now, if it is not mapped yet.
  void open() const { pool_->base(access_); }
  // Offsets count from the object's start. No stream stands for all of the device's work.
  Pointer expose(uint64_t offset, void* stream, Waiter waiter);
  void read(uint64_t offset, const Buffer& target) const { transfer(offset, target, Direction::kToCaller); }
  void write(uint64_t offset, const Buffer& source) const {
    transfer(offset, source, Direction::kFromCaller);
  }
  // Done when it returns.
  void zero(uint64_t bytes) const;
  void describe(shmt_descriptor& descriptor) const;
  // Waits for every stream that an address was exposed to.
  void finish();
  // As its last call: has `lease` kept until the background's streams have done their work so far.
  void finish_later(std::shared_ptr<const void> lease) noexcept;

 private:
  void transfer(uint64_t offset, const Buffer& caller, Direction direction) const;
  void wait_for(const std::set<void*>& streams) const;

  std::shared_ptr<ImportedPool> pool_;
  uint64_t offset_;
  Access access_;
  std::set<void*> callers_streams_, background_streams_;  // under process_mutex()
};

}  // namespace shmt::cuda
