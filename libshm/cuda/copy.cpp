#include "libshm/cuda/copy.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"

namespace shmt::cuda {

int device_of(const Buffer& caller) {
  int ordinal = 0;
  const auto address = reinterpret_cast<Address>(caller.data);
  const Result result = driver().cuPointerGetAttribute(&ordinal, kPointerDeviceOrdinal, address);
  if (result == kErrorInvalidValue) {
    fail(SHMT_INVALID_ARGUMENT, "address {:#x} is not in CUDA device memory", address);
  }
  check(result, "find the device of an address");
  return ordinal;
}

void copy(Address own, std::optional<int> own_device, const Buffer& caller, Direction direction,
          size_t boundary) {
  const ContextScope context(caller.on_device ? device_of(caller) : own_device.value());
  if (caller.on_device && caller.stream == nullptr) synchronize(nullptr);
  Result result = kSuccess;
  for (size_t done = 0, bytes = 0; done < caller.bytes && result == kSuccess; done += bytes) {
    const Address here = own + done;
    const Address there = reinterpret_cast<Address>(caller.data) + done;
    bytes = caller.bytes - done;
    if (boundary != 0) bytes = std::min<size_t>(bytes, boundary - here % boundary);
    result = direction == Direction::kToCaller ? driver().cuMemcpyAsync(there, here, bytes, caller.stream)
                                               : driver().cuMemcpyAsync(here, there, bytes, caller.stream);
  }
  const Result waited = driver().cuStreamSynchronize(caller.stream);
  check(result != kSuccess ? result : waited, "copy a tensor");
}

}  // namespace shmt::cuda
