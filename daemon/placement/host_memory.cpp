#include "daemon/placement/host_memory.hpp"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {
namespace {

constexpr uint64_t kSpanPerCapacity = 4;
constexpr uint64_t kMaxSpan = 64 * 1024 * kGiB;

// If the kernel refuses a huge page, the last step backs it with small ones.
void back_page(int pool, uint64_t offset) {
  commit_range(pool, offset, 1);
  make_huge_page(Mapping(pool, Access::kWrite, offset, kHugePage).data());
  commit_range(pool, offset, kHugePage);
}

uint64_t free_bytes_beside(int file) {
  struct statvfs status {};
  return fstatvfs(file, &status) == 0 ? status.f_bavail * status.f_frsize : 0;
}

uint64_t bytes_below(uint64_t boundary, uint64_t offset, uint64_t bytes) {
  return std::min(bytes, boundary - std::min(boundary, offset));
}

uint64_t span_for(const RegistryHeader& header, uint64_t capacity) {
  if (header.pool_span % kHugePage != 0 || header.pool_span > kMaxSpan) {
    fail(SHMT_UNSUPPORTED, "the registry is damaged in its header");
  }
  return std::max(header.pool_span.load(),
                  std::min(round_up(capacity, kHugePage) * kSpanPerCapacity, kMaxSpan));
}

}  // namespace

HostMemory::HostMemory(int pool, RegistryHeader& header, uint64_t capacity, Executor& backing)
    : pool_(pool),
      header_(header),
      capacity_(capacity),
      backing_(backing),
      span_(span_for(header, capacity)),
      first_stayers_page_(span_ / kHugePage - span_ / kHugePage / kSpanPerCapacity),
      main_part_(first_stayers_page_ * kHugePage),
      stayers_part_(span_ - first_stayers_page_ * kHugePage, first_stayers_page_ * kHugePage),
      pages_(span_ / kHugePage) {}

HostMemory::PageRange HostMemory::pages_of(uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return {0, 0};
  return {offset / kHugePage, (offset + bytes - 1) / kHugePage + 1};
}

// An adopted object may lie across the two parts.
bool HostMemory::claim(uint64_t offset, uint64_t bytes) {
  const uint64_t below = bytes_below(first_stayers_page_ * kHugePage, offset, bytes);
  if (!main_part_.claim(offset, below)) return false;
  if (!stayers_part_.claim(offset + below, bytes - below)) {
    main_part_.release(offset, below);
    return false;
  }
  pool_bytes_ += bytes;
  use(pages_of(offset, bytes));
  return true;
}

void HostMemory::start() {
  if (file_size(pool_) < span_ && ftruncate(pool_, static_cast<off_t>(span_)) != 0) {
    fail_errno("cannot size the pool");
  }
  header_.pool_span = span_;
  for (size_t first = 0, end = 0; first < pages_.size(); first = end + 1) {
    end = first;
    while (end < pages_.size() && pages_[end].users == 0) ++end;
    if (end > first) punch({first, end});
  }
}

// The lowest pages, since those are what a large object gets next.
std::optional<size_t> HostMemory::next_page_ahead(uint64_t bytes) const {
  if (bytes == 0 || free_bytes_beside(pool_) < capacity_ + kHugePage) return std::nullopt;
  if (!pages_[first_stayers_page_].backed) return first_stayers_page_;
  if ((idle_.size() + 1) * kHugePage > bytes || !within_budget(idle_.size() + 1, 0)) return std::nullopt;
  size_t page = 0;
  while (pages_[page].users > 0 || pages_[page].backed) ++page;
  return page;
}

bool HostMemory::back_ahead(uint64_t bytes, Executor::Done done) {
  const auto page = next_page_ahead(bytes);
  if (!page) return false;
  if (*page != first_stayers_page_) idle_.insert(*page);
  backing_.post(
      [pool = pool_, page] { back_page(pool, *page * kHugePage); },
      [this, page, shrinks = header_.pool_shrinks.load(), done = std::move(done)](const auto& failure) {
        // Unless it may have been given back meanwhile.
        pages_[*page].backed |= !failure && header_.pool_shrinks == shrinks;
        done(failure);
      });
  return true;
}

bool HostMemory::within_budget(size_t more_pages, uint64_t more_named) const {
  return (pages_in_use_ + more_pages) * kHugePage + named_bytes_ + more_named <=
         round_up(capacity_, kHugePage);
}

uint64_t HostMemory::overdraft() const {
  const auto excess = [](uint64_t used, uint64_t limit) { return used - std::min(used, limit); };
  return excess(reserved(), capacity_) +
         excess(pages_in_use_ * kHugePage + named_bytes_, round_up(capacity_, kHugePage));
}

uint64_t HostMemory::committed() const {
  const Page& extra = pages_[first_stayers_page_];
  return (pages_in_use_ + idle_.size() + (extra.backed || extra.users > 0 ? 1 : 0)) * kHugePage +
         named_bytes_;
}

bool HostMemory::can_afford(uint64_t offset, uint64_t bytes) const {
  const PageRange range = pages_of(offset, bytes);
  size_t more = 0;
  for (size_t page = range.first; page < range.end; ++page)
    more += pages_[page].users == 0 && page != first_stayers_page_ ? 1 : 0;
  return more == 0 || within_budget(more, 0);
}

std::optional<uint64_t> HostMemory::find_in(const Extents& part, uint64_t bytes) const {
  if (reserved() + bytes > capacity_) return std::nullopt;
  return part.find(bytes, [&](uint64_t offset) { return can_afford(offset, bytes); });
}

std::optional<uint64_t> HostMemory::find(uint64_t bytes) const {
  const auto offset = find_in(main_part_, bytes);
  return offset ? offset : find_in(stayers_part_, bytes);
}

std::optional<uint64_t> HostMemory::find_among_stayers(uint64_t bytes) const {
  if (const auto offset = find_in(stayers_part_, bytes)) return offset;
  if (!stray_stayers_page_ || reserved() + bytes > capacity_) return std::nullopt;
  const auto offset = main_part_.find_between(bytes, *stray_stayers_page_, *stray_stayers_page_ + kHugePage);
  return offset && can_afford(*offset, bytes) ? offset : std::nullopt;
}

void HostMemory::note_stayer(uint64_t offset) {
  if (offset / kHugePage < first_stayers_page_) stray_stayers_page_ = offset / kHugePage * kHugePage;
}

void HostMemory::release(uint64_t offset, uint64_t bytes) {
  const uint64_t below = bytes_below(first_stayers_page_ * kHugePage, offset, bytes);
  main_part_.release(offset, below);
  stayers_part_.release(offset + below, bytes - below);
  pool_bytes_ -= bytes;
  unuse(pages_of(offset, bytes));
}

bool HostMemory::has_room_for_named(uint64_t bytes) const {
  return reserved() + bytes <= capacity_ && within_budget(0, bytes);
}

bool HostMemory::back(uint64_t offset, uint64_t bytes, Executor::Done done) {
  const PageRange range = pages_of(offset, bytes);
  std::vector<size_t> missing;
  for (size_t page = range.first; page < range.end; ++page) {
    if (!pages_[page].backed) missing.push_back(page);
  }
  if (missing.empty()) return true;
  use(range);  // or the draft could be aborted, and a page punched, before it is marked as backed
  backing_.post(
      [pool = pool_, missing] {
        for (const size_t page : missing) back_page(pool, page * kHugePage);
      },
      [this, range, missing, done = std::move(done)](const std::exception_ptr& failure) {
        for (const size_t page : missing) pages_[page].backed |= !failure;
        unuse(range);
        done(failure);
      });
  return false;
}

void HostMemory::use(PageRange range) {
  for (size_t page = range.first; page < range.end; ++page) {
    if (pages_[page].users++ > 0 || page == first_stayers_page_) continue;
    ++pages_in_use_;
    idle_.erase(page);
  }
}

void HostMemory::unuse(PageRange range) {
  for (size_t page = range.first; page < range.end; ++page) {
    if (--pages_[page].users > 0 || page == first_stayers_page_) continue;
    --pages_in_use_;
    idle_.insert(page);
  }
}

void HostMemory::trim() {
  while (!idle_.empty() && !within_budget(idle_.size(), 0)) {
    const size_t page = idle_.extract(std::prev(idle_.end())).value();
    pages_[page].backed = false;
    punch({page, page + 1});
  }
}

// Whatever backs these pages again is queued behind this.
void HostMemory::punch(PageRange range) {
  ++header_.pool_shrinks;
  backing_.post(
      [pool = pool_, range] {
        fallocate(pool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(range.first * kHugePage),
                  static_cast<off_t>((range.end - range.first) * kHugePage));
      },
      nullptr);
}

}  // namespace shmt
