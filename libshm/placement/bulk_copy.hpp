#pragma once

#include <cstddef>

namespace shmt {

// memcpy, for payloads.
void bulk_copy(void* to, const void* from, size_t bytes);

// For memory that no cache will keep anyway. It writes whole lines without reading them first.
void copy_past_cache(void* target, const void* origin, size_t bytes);

}  // namespace shmt
