// Memory that Python hands in.
#pragma once

#include <nanobind/nanobind.h>

namespace shmtensor::python {

namespace nb = nanobind;

// A contiguous buffer, held for as long as this lives; or an address with `nbytes`, whose owner the caller
// holds.
class Memory {
 public:
  enum Need { kReadable = PyBUF_SIMPLE, kWritable = PyBUF_WRITABLE };

  Memory(nb::handle buffer_or_address, size_t nbytes, Need need);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { PyBuffer_Release(&buffer_); }

  void* data() const { return buffer_.buf; }
  size_t size() const { return static_cast<size_t>(buffer_.len); }

 private:
  Py_buffer buffer_{};
};

void bind_sources(nb::module_& module);

}  // namespace shmtensor::python
