// Keeps the memory of large NumPy copies that have been freed for the next ones, because faulting new pages
// in takes longer than the copy. Callers hold the GIL, so there is no lock that a fork could leave taken.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmtensor::python {

inline constexpr size_t kLeastReusedBytes = size_t{4} << 20;

// As malloc() and free(). realloc() takes these blocks too.
void* allocate_or_reuse(size_t bytes);
void free_or_keep(void* block);

// Makes a large block of new memory cheaper to fault in, with huge pages.
void expect_writes(uintptr_t address, size_t bytes);

}  // namespace shmtensor::python
