#pragma once

#include <cstdint>

namespace shmt {

// Throws Full unless /dev/shm and this process's cgroup both have room for the capacity, of which `held` is
// taken already. Finding out later would be worse: a cgroup that runs out kills instead of refusing.
void check_memory_for(uint64_t capacity, uint64_t held);

// A quarter of what is free in /dev/shm, in the cgroup or in the machine, whichever is least; but enough for
// what is `held`.
uint64_t share_of_free_memory(uint64_t held);

}  // namespace shmt
