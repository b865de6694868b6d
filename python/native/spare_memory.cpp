#include "python/native/spare_memory.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "libshm/base/newer_kernels.hpp"

namespace shmtensor::python {
namespace {

constexpr size_t kPage = 4096, kHugePage = size_t{2} << 20;
constexpr size_t kMostSpareBytes = size_t{512} << 20;

// Oldest first. Never destroyed, because an array can be freed after the destructors of statics have run.
std::vector<void*>& spare_blocks = *new std::vector<void*>;
size_t spare_bytes = 0;

void* take_spare(std::vector<void*>::iterator place) {
  void* const block = *place;
  spare_blocks.erase(place);
  spare_bytes -= malloc_usable_size(block);
  return block;
}

}  // namespace

void expect_writes(uintptr_t address, size_t bytes) {
  if (bytes < 2 * kHugePage) return;
  const uintptr_t start = address / kPage * kPage, end = address + bytes;
  madvise(reinterpret_cast<void*>(start), bytes, MADV_HUGEPAGE);
  // The two ends have small pages, which are cheaper to fault in all at once.
  madvise(reinterpret_cast<void*>(start), -start % kHugePage, shmt::kPopulateWrite);
  madvise(reinterpret_cast<void*>(end / kHugePage * kHugePage), end % kHugePage, shmt::kPopulateWrite);
}

void* allocate_or_reuse(size_t bytes) {
  const auto newest_fit = std::find_if(spare_blocks.rbegin(), spare_blocks.rend(), [&](void* block) {
    const size_t size = malloc_usable_size(block);
    return size >= bytes && size - bytes <= std::max(bytes / 4, kHugePage);
  });
  if (newest_fit != spare_blocks.rend()) return take_spare(std::prev(newest_fit.base()));
  void* block = nullptr;
  if (posix_memalign(&block, kHugePage, bytes) != 0) return nullptr;
  expect_writes(reinterpret_cast<uintptr_t>(block), bytes);
  return block;
}

void free_or_keep(void* block) {
  const size_t size = malloc_usable_size(block);
  if (size < kLeastReusedBytes || size > kMostSpareBytes) return std::free(block);
  while (spare_bytes + size > kMostSpareBytes) std::free(take_spare(spare_blocks.begin()));
  // The kernel takes the block's whole huge pages back if it runs short, and else leaves them.
  const size_t before = -reinterpret_cast<uintptr_t>(block) % kHugePage;
  madvise(static_cast<char*>(block) + before, (size - before) / kHugePage * kHugePage, MADV_FREE);
  spare_blocks.push_back(block);
  spare_bytes += size;
}

}  // namespace shmtensor::python
