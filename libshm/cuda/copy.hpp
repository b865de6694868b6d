// Copies between the library's memory and the caller's, where either is on a device.
#pragma once

#include <cstddef>
#include <optional>

#include "libshm/cuda/driver.hpp"

namespace shmt::cuda {

// The caller's side of a copy.
struct Buffer {
  void* data;
  size_t bytes;
  bool on_device;
  void* stream;  // whose work the copy follows; none means all work
};

enum class Direction { kToCaller, kFromCaller };

// Done when it returns, also by an exception. It runs on the device of the caller's memory, else on
// `own_device`. No single transfer crosses a multiple of `boundary` in `own`, unless that is 0.
void copy(Address own, std::optional<int> own_device, const Buffer& caller, Direction direction,
          size_t boundary = 0);

int device_of(const Buffer& caller);

}  // namespace shmt::cuda
