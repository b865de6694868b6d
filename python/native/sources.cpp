#include "python/native/sources.hpp"

#include <nanobind/ndarray.h>

#include "libshm/base/blake3.hpp"
#include "python/native/views.hpp"
#include "python/native/waiting.hpp"

namespace shmtensor::python {
namespace {

using Imported = nb::ndarray<nb::ro>;

// Takes over a DLPack tensor, and says what it is. Python does the rest with NumPy.
nb::tuple import_dlpack(nb::handle tensor) {
  Imported array;
  if (!nb::try_cast(tensor, array, false))
    throw InvalidArgument("the tensor cannot be exported through DLPack");
  const auto address = reinterpret_cast<uintptr_t>(array.data());
  return nb::make_tuple(
      nb::capsule(new Imported(array), [](void* held) noexcept { delete static_cast<Imported*>(held); }),
      address, array.device_type(), array.device_id(),
      nb::make_tuple(array.dtype().code, array.dtype().bits * array.dtype().lanes),
      as_tuple({array.shape_ptr(), array.ndim()}), as_tuple({array.stride_ptr(), array.ndim()}));
}

nb::bytes digest(nb::handle buffer) {
  if (nb::isinstance<nb::int_>(buffer)) throw nb::type_error("a digest is of a buffer, not of an int");
  const Memory memory(buffer, 0, Memory::kReadable);
  const std::string bytes = without_gil_if(memory.size() >= kSmallCopy, [&] {
    return shmt::Blake3().add({static_cast<const char*>(memory.data()), memory.size()}).finish();
  });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

Memory::Memory(nb::handle buffer_or_address, size_t nbytes, Need need) {
  if (nb::isinstance<nb::int_>(buffer_or_address)) {
    buffer_.buf = reinterpret_cast<void*>(nb::cast<uintptr_t>(buffer_or_address));
    buffer_.len = static_cast<Py_ssize_t>(nbytes);
  } else if (PyObject_GetBuffer(buffer_or_address.ptr(), &buffer_, need) != 0) {
    throw nb::python_error();
  }
}

void bind_sources(nb::module_& module) {
  module.def("import_dlpack", &import_dlpack);
  module.def("digest", &digest);
}

}  // namespace shmtensor::python
