#pragma once

#include <memory>

namespace shmt {

template <auto kFree>
struct FreeWith {
  void operator()(auto* handle) const { kFree(handle); }
};

// A C library's handle, and the function that frees it.
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

}  // namespace shmt
