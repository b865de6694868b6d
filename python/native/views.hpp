// What Python reads through. Each view owns the memory that it shows, and an array made from one owns the
// view.
#pragma once

#include <shmtensor/handles.hpp>

#include "python/native/waiting.hpp"

namespace shmtensor::python {

// A handle that Python owns. One in device memory is released without the GIL, because that calls the driver.
template <typename T>
class Owned {
 public:
  Owned(T value, bool on_device) : value_(std::move(value)), on_device_(on_device) {}
  Owned(Owned&& other) noexcept
      : parent(std::move(other.parent)),
        stream(other.stream),
        value_(std::move(other.value_)),
        on_device_(std::exchange(other.on_device_, false)) {}
  ~Owned() {
    if (!on_device_) return;
    // Not without_gil(), which would raise a pending exception.
    PyThreadState* const state = PyEval_SaveThread();
    value_.reset();
    take_gil(state);
  }

  const T& operator*() const { return *value_; }
  const T* operator->() const { return &*value_; }

  // For a tensor on a device, its object or draft. That keeps alive the CUDA streams that the release waits
  // for.
  nb::object parent;
  void* stream = nullptr;  // the CUDA stream that works on it; null stands for the whole device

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
Owned<T> own(T tensor, nb::handle parent = {}) {
  const bool on_device = tensor.on_device();
  Owned<T> owned(std::move(tensor), on_device);
  if (on_device) owned.parent = nb::borrow(parent);
  return owned;
}

nb::tuple as_tuple(std::span<const int64_t> shape);
void bind_views(nb::module_& module);

}  // namespace shmtensor::python
