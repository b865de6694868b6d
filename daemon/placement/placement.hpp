// What the store needs of a placement: a kind of memory that objects can lie in.
#pragma once

#include <span>

#include <memory>
#include <optional>
#include "daemon/loop/executor.hpp"
#include "libshm/base/unique_fd.hpp"
#include "libshm/format/record.hpp"

namespace shmt {

// Memory that objects compete for: the host's, or a row of the device table.
using Budget = int;
inline constexpr Budget kHostBudget = -1;

struct Allocation {
  Placement placement;
  uint8_t device;
  uint64_t bytes;
  uint64_t offset = 0;
  uint64_t device_epoch = 0;
  // A stayer is a small object that eviction cannot remove, so it holds a whole page. It goes among others of
  // its kind if that can be done, and with `only_among_stayers` nowhere else.
  bool is_stayer = false;
  bool only_among_stayers = false;

  static Allocation of(const Entry& entry) {
    return {entry.placement, entry.device, entry.occupied_bytes(), entry.offset, entry.device_epoch};
  }
  void store_in(Entry& entry) const {
    entry.placement = placement;
    entry.device = device;
    entry.bytes = bytes;
    entry.offset = offset;
    entry.device_epoch = device_epoch;
  }
};

struct Usage {
  uint64_t capacity;
  uint64_t reserved;
  const char* flag;  // of shmtensord, which sets the capacity
};

// The way into a draft, which is laid out as lay_out() says. Any thread may use it.
struct DraftWriter {
  // Copies the first bytes of a file to an offset. It blocks.
  std::function<void(int source, uint64_t offset, uint64_t bytes)> copy;
  std::shared_ptr<std::byte> memory{};  // the draft itself, if the daemon has it mapped
};

class PlacementMemory {
 public:
  virtual ~PlacementMemory() = default;

  virtual Budget budget(uint8_t device) const = 0;
  // Of that budget. Throws Unsupported if there is none.
  virtual Usage usage(uint8_t device) const = 0;
  // What such an object takes from it.
  virtual uint64_t charge(std::span<const TensorSpec>, const ObjectLayout& layout) const {
    return layout.bytes;
  }
  virtual bool outlasts_daemon() const { return true; }

  // Fills in where the allocation can lie. False if there is no room.
  virtual bool find(Allocation& allocation) const = 0;
  // These only keep count, so one undoes the other. False if the memory is not free.
  virtual bool occupy(const Allocation& allocation) = 0;
  virtual void vacate(const Allocation& allocation) = 0;
  // After the occupy() of a new object.
  virtual void settle(const Allocation&) {}
  // By how many bytes what is occupied passes its limits.
  virtual uint64_t overdraft(uint8_t /*device*/) const { return 0; }

  // Whether objects lie side by side, so that evicting neighbours makes one larger room.
  virtual bool has_offsets() const { return true; }
  // Whether an object of this size could keep more memory from others than its own.
  virtual bool can_hold_a_page(uint64_t /*bytes*/) const { return false; }
  // The offset from which room for such objects is best made.
  virtual std::optional<uint64_t> where_stayers_gather() const { return std::nullopt; }

  // True if a draft's memory can be written. Otherwise it calls `done` once it can, or never will.
  virtual bool prepare(uint64_t /*id*/, const Executor::Done& /*done*/) { return true; }
  // For a prepared draft.
  virtual DraftWriter writer(uint64_t id) = 0;
  // Just before the object is sealed, and just before its entry is freed.
  virtual void publish(uint64_t /*id*/) {}
  virtual void discard(uint64_t /*id*/) {}
};

}  // namespace shmt
