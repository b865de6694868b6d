// A device pool at an address in this process. There is one kind for each way of sharing it.
#pragma once

#include "libshm/base/unique_fd.hpp"
#include "libshm/cuda/driver.hpp"
#include "libshm/format/segment.hpp"

namespace shmt::cuda {

class DeviceMapping {
 public:
  DeviceMapping() = default;
  DeviceMapping(const DeviceMapping&) = delete;
  DeviceMapping& operator=(const DeviceMapping&) = delete;
  virtual ~DeviceMapping() = default;

  Address base() const { return base_; }
  // For a device that has peer access to the pool's.
  virtual void admit(int /*peer*/) const {}

 protected:
  Address base_ = 0;
};

// Always writable, and undefined once its exporter has died.
class HandleMapping final : public DeviceMapping {
 public:
  HandleMapping(const IpcHandle& handle, int ordinal);
  ~HandleMapping() override;

 private:
  int ordinal_;
};

// What the size of a shareable allocation must be a multiple of.
size_t shareable_granularity(int ordinal);
// New memory of the device, which lasts for as long as the descriptor or any mapping of it does.
UniqueFd allocate_shareable(int ordinal, size_t bytes);

class DescriptorMapping final : public DeviceMapping {
 public:
  DescriptorMapping(int fd, size_t bytes, int ordinal, Access access);
  ~DescriptorMapping() override { unmap(); }

  void admit(int peer) const override;

 private:
  void unmap() noexcept;

  size_t bytes_;
  int ordinal_;
  Access access_;
  AllocationHandle allocation_ = 0;
  bool is_mapped_ = false;
};

}  // namespace shmt::cuda
