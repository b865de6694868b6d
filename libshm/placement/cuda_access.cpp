// The `cuda` placement: slices of a device pool.
#include "libshm/placement/placement.hpp"
#include "libshm/session/session.hpp"

namespace shmt {
namespace {

class CudaObject : public ReadAccess {
 public:
  CudaObject(Session& session, const Entry& entry, std::string_view key)
      : use_(session.cuda().use(entry, key, Access::kRead)), offset_(entry.offset) {}

  bool on_device() const override { return true; }
  std::byte* host_data(size_t, const TensorView&) const override { return nullptr; }
  cuda::Pointer device_data(const TensorView& tensor, void* stream, cuda::Waiter waiter) const override {
    return use_->expose(tensor.offset, stream, waiter);
  }
  void open() const override { use_->open(); }
  void keep_while_busy(Lease& lease) const noexcept override {
    use_->finish_later(std::make_shared<Lease>(std::move(lease)));
  }

  void describe(size_t, const TensorView& tensor, shmt_descriptor& descriptor) const override {
    descriptor.offset = offset_ + tensor.offset;
    use_->describe(descriptor);
  }

  void copy(size_t, const TensorView& tensor, const cuda::Buffer& target) const override {
    use_->read(tensor.offset, target);
  }

 private:
  std::unique_ptr<cuda::Use> use_;
  uint64_t offset_;
};

class CudaDraft : public WriteAccess {
 public:
  CudaDraft(Session& session, const Entry& entry, std::string_view key)
      : use_(session.cuda().use(entry, key, Access::kWrite)) {
    use_->open();
  }

  bool on_device() const override { return true; }
  std::byte* host_data(const Tensor&) override { return nullptr; }
  cuda::Pointer device_data(const Tensor& tensor, void* stream) override {
    return use_->expose(tensor.offset, stream, cuda::Waiter::kCaller);
  }
  void write(const Tensor& tensor, const cuda::Buffer& source) override {
    use_->write(tensor.offset, source);
  }
  void zero(uint64_t bytes) override { use_->zero(bytes); }
  void detach() override { use_->finish(); }
  void keep_while_busy(Lease& ticket) noexcept override {
    use_->finish_later(std::make_shared<Lease>(std::move(ticket)));
  }

 private:
  std::unique_ptr<cuda::Use> use_;
};

}  // namespace

uint8_t device_row(Session& session, int ordinal) {
  // A daemon that is starting has not listed its pools yet. Once it answers, it has.
  if (!session.cuda().find_pool(ordinal)) {
    const cuda::Uuid uuid = cuda::device_uuid(ordinal);
    Wait wait(kForever);
    session.call(DevicePoolRequest{{uuid.begin(), uuid.end()}}, {.wait = &wait, .slow = true});
  }
  return session.cuda().pool_on(ordinal);
}

std::unique_ptr<ReadAccess> open_cuda_object(Session& session, const Entry& entry, std::string_view key) {
  return std::make_unique<CudaObject>(session, entry, key);
}

std::unique_ptr<WriteAccess> open_cuda_draft(Session& session, const Entry& entry, std::string_view key) {
  return std::make_unique<CudaDraft>(session, entry, key);
}

}  // namespace shmt
