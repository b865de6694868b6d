// What Python reads through. Each view owns the memory that it shows, and an array made from one owns the
// view.
#pragma once

#include <shmtensor/handles.hpp>

#include "python/native/waiting.hpp"

namespace shmtensor::python {

// Releasing device memory waits for the device, which other threads need not do.
template <typename T>
class Owned {
 public:
  Owned(T value, bool on_device) : value_(std::move(value)), on_device_(on_device) {}
  Owned(Owned&& other) noexcept
      : value_(std::move(other.value_)), on_device_(std::exchange(other.on_device_, false)) {}
  ~Owned() {
    if (on_device_) without_gil([&] { value_.reset(); });
  }

  const T& operator*() const { return *value_; }
  const T* operator->() const { return &*value_; }

 private:
  std::optional<T> value_;
  bool on_device_;
};

using OwnedObject = Owned<Object>;
inline OwnedObject own(Object object) {
  const bool on_device = object.placement() == SHMT_CUDA;
  return {std::move(object), on_device};
}

template <typename T>
Owned<T> own(T tensor) {
  const bool on_device = tensor.on_device();
  return {std::move(tensor), on_device};
}

nb::tuple as_tuple(std::span<const int64_t> shape);
void bind_views(nb::module_& module);

}  // namespace shmtensor::python
