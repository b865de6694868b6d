// What the client needs of a placement: the ways into an object's memory.
#pragma once

#include <memory>

#include "libshm/cuda/use.hpp"
#include "libshm/format/record.hpp"

namespace shmt {

class Lease;
class Session;

// The memory of a leased object. A TensorView may be some rows of the tensor with that index.
class ReadAccess {
 public:
  virtual ~ReadAccess() = default;

  virtual bool on_device() const { return false; }
  // Null on a device.
  virtual std::byte* host_data(size_t index, const TensorView& tensor) const = 0;
  // Only on a device.
  virtual cuda::Pointer device_data(const TensorView& /*tensor*/, void* /*stream*/, cuda::Waiter) const {
    return {};
  }
  // Throws now what the first read would, if anything has been put off until then.
  virtual void open() const {}
  // At the end of the object's use. It takes the lease if that must last longer.
  virtual void keep_while_busy(Lease& /*lease*/) const noexcept {}
  // Fills in where the tensor lies.
  virtual void describe(size_t index, const TensorView& tensor, shmt_descriptor& descriptor) const = 0;
  virtual void copy(size_t index, const TensorView& tensor, const cuda::Buffer& target) const = 0;
};

// The memory of a draft. A tensor is given by its index, its offset in the object and its size.
class WriteAccess {
 public:
  struct Tensor {
    size_t index;
    uint64_t offset;
    uint64_t nbytes;
  };

  virtual ~WriteAccess() = default;

  virtual bool on_device() const { return false; }
  // For the user, in a mapping that detach() cuts off from the object. Null on a device.
  virtual std::byte* host_data(const Tensor& tensor) = 0;
  // Only on a device.
  virtual cuda::Pointer device_data(const Tensor& /*tensor*/, void* /*stream*/) { return {}; }
  virtual void write(const Tensor& tensor, const cuda::Buffer& source) = 0;
  virtual void zero(uint64_t bytes) = 0;
  // After this, nothing that the user does changes the object.
  virtual void detach() = 0;
  // As ReadAccess's, with the writer's ticket.
  virtual void keep_while_busy(Lease& /*ticket*/) noexcept {}
};

// Objects that lie at an offset in the pool.
class PoolObject : public ReadAccess {
 public:
  PoolObject(Session& session, uint64_t offset, uint64_t bytes) : session_(session) { locate(offset, bytes); }

  std::byte* host_data(size_t, const TensorView& tensor) const override { return start_ + tensor.offset; }
  void describe(size_t index, const TensorView& tensor, shmt_descriptor& descriptor) const override;
  void copy(size_t index, const TensorView& tensor, const cuda::Buffer& target) const override;

 protected:
  void locate(uint64_t offset, uint64_t bytes);

 private:
  Session& session_;
  uint64_t offset_ = 0;
  std::byte* start_ = nullptr;
};

void write_to_pool(Session& session, uint64_t offset, const cuda::Buffer& source);

// For an entry that is leased. Throws Unsupported for a placement that this release does not know.
std::unique_ptr<ReadAccess> open_object(Session& session, uint64_t id, const RecordView& record);
std::unique_ptr<ReadAccess> open_named_object(Session& session, uint64_t id, const RecordView& record);
std::unique_ptr<ReadAccess> open_cuda_object(Session& session, const Entry& entry, std::string_view key);

// `ticket` is the writer's, and outlives the result.
std::unique_ptr<WriteAccess> open_draft(const Lease& ticket, uint64_t id, std::string_view key);
std::unique_ptr<WriteAccess> open_named_draft(const Lease& ticket, uint64_t id);
std::unique_ptr<WriteAccess> open_cuda_draft(Session& session, const Entry& entry, std::string_view key);

// The row of the registry's device table for this process's device. Throws Unsupported if it has no pool.
uint8_t device_row(Session& session, int ordinal);

}  // namespace shmt
