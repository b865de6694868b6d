#include "libshm/cuda/device_mapping.hpp"

#include "libshm/base/scope_exit.hpp"

namespace shmt::cuda {
namespace {

AllocationProperties shareable_on(int ordinal) {
  return {kPinnedAllocation, kDescriptorHandle, {kDeviceLocation, ordinal}};
}

}  // namespace

// The driver counts the opens of one handle in a context, so several clients in a process share one mapping.
HandleMapping::HandleMapping(const IpcHandle& handle, int ordinal) : ordinal_(ordinal) {
  const ContextScope context(ordinal);
  try {
    check(driver().cuIpcOpenMemHandle_v2(&base_, handle, kLazyPeerAccess), "open the device pool");
  } catch (const Error& error) {
    fail(error.status(),
         "{}. A plain pool may open only for the daemon's user, in the daemon's PID namespace (start it with "
         "--cuda-pool {}:SIZE,fd)",
         error.what(), uuid_text(device_uuid(ordinal)));
  }
}

HandleMapping::~HandleMapping() {
  if_possible([&] {
    const ContextScope context(ordinal_);
    driver().cuIpcCloseMemHandle(base_);
  });
}

size_t shareable_granularity(int ordinal) {
  const AllocationProperties properties = shareable_on(ordinal);
  size_t bytes = 0;
  check(driver().cuMemGetAllocationGranularity(&bytes, &properties, kMinimumGranularity),
        "find the granularity of the device's memory");
  return bytes;
}

UniqueFd allocate_shareable(int ordinal, size_t bytes) {
  const ContextScope context(ordinal);
  const AllocationProperties properties = shareable_on(ordinal);
  AllocationHandle allocation = 0;
  check(driver().cuMemCreate(&allocation, bytes, &properties, 0), "allocate the pool");
  const ScopeExit release([&] { driver().cuMemRelease(allocation); });
  int fd = -1;
  check(driver().cuMemExportToShareableHandle(&fd, allocation, kDescriptorHandle, 0), "export the pool");
  return UniqueFd(fd);
}

DescriptorMapping::DescriptorMapping(int fd, size_t bytes, int ordinal, Access access)
    : bytes_(bytes), ordinal_(ordinal), access_(access) {
  const ContextScope context(ordinal);
  void* const shared = reinterpret_cast<void*>(static_cast<intptr_t>(fd));
  check(driver().cuMemImportFromShareableHandle(&allocation_, shared, kDescriptorHandle),
        "open the device pool");
  try {
    check(driver().cuMemAddressReserve(&base_, bytes, 0, 0, 0), "find addresses for the device pool");
    check(driver().cuMemMap(base_, bytes, 0, allocation_, 0), "map the device pool");
    is_mapped_ = true;
    admit(ordinal);
  } catch (const Error&) {
    unmap();
    throw;
  }
}

void DescriptorMapping::admit(int peer) const {
  const ContextScope context(ordinal_);
  const AccessRule rule{{kDeviceLocation, peer}, access_ == Access::kWrite ? kReadWriteAccess : kReadAccess};
  check(driver().cuMemSetAccess(base_, bytes_, &rule, 1), "get access to the device pool");
}

void DescriptorMapping::unmap() noexcept {
  if_possible([&] {
    const ContextScope context(ordinal_);
    if (is_mapped_) driver().cuMemUnmap(base_, bytes_);
    if (base_ != 0) driver().cuMemAddressFree(base_, bytes_);
    driver().cuMemRelease(allocation_);
  });
}

}  // namespace shmt::cuda
