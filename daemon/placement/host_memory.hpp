// The host budget, and the pool's pages.
//
// The pool is a sparse segment several times the capacity, so that fragments cost addresses and not memory.
// It is backed one huge page at a time. A page that no object uses stays backed, because a first touch is
// what costs, until the budget needs it elsewhere.
//
// A page with any object in it counts whole, so a few small objects that stay could hold the whole budget.
// These stayers have the last quarter of the addresses. Its first page is outside the budget, so that the two
// parts together fit whatever one would.
#pragma once

#include <set>
#include <vector>

#include "daemon/loop/executor.hpp"
#include "daemon/placement/placement.hpp"
#include "daemon/registry/extents.hpp"
#include "libshm/format/layout.hpp"

namespace shmt {

class HostMemory {
 public:
  // `backing` must run its work in order. Nothing is changed before start().
  HostMemory(int pool, RegistryHeader& header, uint64_t capacity, Executor& backing);

  // False if the range is not free. A claim and a release only keep count, so one undoes the other.
  bool claim(uint64_t offset, uint64_t bytes);
  void claim_named(uint64_t bytes) { named_bytes_ += bytes; }
  void release(uint64_t offset, uint64_t bytes);
  void release_named(uint64_t bytes) { named_bytes_ -= bytes; }
  // Grows the segment to the capacity's needs, and gives back the pages that are not claimed.
  void start();

  std::optional<uint64_t> find(uint64_t bytes) const;
  // In the stayers' quarter, or else in the page where the last one went that did not fit there.
  std::optional<uint64_t> find_among_stayers(uint64_t bytes) const;
  void note_stayer(uint64_t offset);
  std::optional<uint64_t> stray_stayers_page() const { return stray_stayers_page_; }
  bool has_room_for_named(uint64_t bytes) const;
  uint64_t overdraft() const;
  // After a claim: gives back the idle pages that are over the budget.
  void trim();

  // True if the reserved range is backed. Otherwise it calls `done` once it is, or could not be.
  bool back(uint64_t offset, uint64_t bytes, Executor::Done done);
  // Starts to back one more idle page, and later calls `done`. False if `bytes` of them are ready, or the
  // budget has no room; and if /dev/shm has less than the capacity free, since others may need that.
  bool back_ahead(uint64_t bytes, Executor::Done done);

  Usage usage() const { return {capacity_, reserved(), "--capacity"}; }
  uint64_t reserved() const { return pool_bytes_ + named_bytes_; }
  uint64_t committed() const;

 private:
  struct Page {
    uint32_t users = 0;  // objects, and work in flight on it
    bool backed = false;
  };
  struct PageRange {
    size_t first, end;
  };

  static PageRange pages_of(uint64_t offset, uint64_t bytes);
  std::optional<size_t> next_page_ahead(uint64_t bytes) const;
  bool can_afford(uint64_t offset, uint64_t bytes) const;
  std::optional<uint64_t> find_in(const Extents& part, uint64_t bytes) const;
  bool within_budget(size_t more_pages, uint64_t more_named) const;
  void use(PageRange range);
  void unuse(PageRange range);
  void punch(PageRange range);

  int pool_;
  RegistryHeader& header_;
  uint64_t capacity_;
  Executor& backing_;
  uint64_t span_;
  size_t first_stayers_page_;
  Extents main_part_, stayers_part_;
  std::optional<uint64_t> stray_stayers_page_;  // as an offset
  std::vector<Page> pages_;
  std::set<size_t> idle_;  // no users, but not given back
  size_t pages_in_use_ = 0;
  uint64_t pool_bytes_ = 0;
  uint64_t named_bytes_ = 0;
};

}  // namespace shmt
