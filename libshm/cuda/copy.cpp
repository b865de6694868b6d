#include "libshm/cuda/copy.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"

namespace shmt::cuda {
namespace {

struct End {
  Address address;
  int device;
};

// A plain copy between devices fails on memory that is mapped for one of them only.
Result queue_copy(const End& to, const End& from, size_t bytes, void* stream) {
  if (to.device == from.device) return driver().cuMemcpyAsync(to.address, from.address, bytes, stream);
  return driver().cuMemcpyPeerAsync(to.address, primary_context(to.device), from.address,
                                    primary_context(from.device), bytes, stream);
}

}  // namespace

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
  const int device = caller.on_device ? device_of(caller) : own_device.value();
  const ContextScope context(device);
  if (caller.on_device && caller.stream == nullptr) synchronize(nullptr);
  // The default stream would make a copy from or to the host wait for the program's work.
  void* const stream = caller.stream != nullptr ? caller.stream : own_stream(device);
  Result result = kSuccess;
  for (size_t done = 0, bytes = 0; done < caller.bytes && result == kSuccess; done += bytes) {
    End to{reinterpret_cast<Address>(caller.data) + done, device},
        from{own + done, own_device.value_or(device)};
    bytes = caller.bytes - done;
    if (boundary != 0) bytes = std::min<size_t>(bytes, boundary - from.address % boundary);
    if (direction == Direction::kFromCaller) std::swap(to, from);
    result = queue_copy(to, from, bytes, stream);
  }
  const Result waited = driver().cuStreamSynchronize(stream);
  check(result != kSuccess ? result : waited, "copy a tensor");
}

}  // namespace shmt::cuda
