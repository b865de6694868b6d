#pragma once

#include <cstddef>

namespace shmt {

// memcpy, for payloads.
void bulk_copy(void* to, const void* from, size_t bytes);

}  // namespace shmt
