#include "python/native/arrays.hpp"

#include <nanobind/stl/string_view.h>

#include <cstdlib>

#include "python/native/spare_memory.hpp"
#include "python/native/waiting.hpp"

namespace shmtensor::python {
namespace {

// The entries of NumPy's table of functions that are used here. Their places are part of its ABI, and the
// same from 1.22 on, so the build needs no NumPy headers.
struct NumpyApi {
  PyObject* array_type;
  PyObject* (*new_from_descr)(PyObject* type, PyObject* dtype, int rank, const int64_t* shape,
                              const int64_t* strides, void* data, int flags, PyObject* prototype);
  int (*set_base_object)(PyObject* array, PyObject* base);
  PyObject* (*set_handler)(PyObject* handler);
} numpy;

constexpr int kWriteable = 0x400;  // NPY_ARRAY_WRITEABLE

void load_numpy_api() {
  const nb::object version = nb::module_::import_("numpy").attr("__version__");
  const bool is_first = nb::cast<std::string_view>(version).starts_with("1.");
  const char* module = is_first ? "numpy.core._multiarray_umath" : "numpy._core._multiarray_umath";
  const auto capsule = nb::cast<nb::capsule>(nb::module_::import_(module).attr("_ARRAY_API"));
  void* const* table = static_cast<void**>(capsule.data());
  numpy = {static_cast<PyObject*>(table[2]), reinterpret_cast<decltype(numpy.new_from_descr)>(table[94]),
           reinterpret_cast<decltype(numpy.set_base_object)>(table[282]),
           reinterpret_cast<decltype(numpy.set_handler)>(table[304])};
}

// NumPy's PyDataMem_Handler. An array remembers the handler that allocated it, and is freed through it.
struct MemoryHandler {
  char name[127] = "shmtensor";
  uint8_t version = 1;
  void* context = nullptr;
  void* (*allocate)(void*, size_t) = [](void*, size_t bytes) { return allocate_or_reuse(bytes); };
  void* (*allocate_zeros)(void*, size_t, size_t) = [](void*, size_t count, size_t size) {
    return std::calloc(count, size);
  };
  void* (*resize)(void*, void*, size_t) = [](void*, void* block, size_t bytes) {
    return std::realloc(block, bytes);
  };
  void (*release)(void*, void*, size_t) = [](void*, void* block, size_t) { free_or_keep(block); };
} memory_handler;
nb::handle memory_handler_capsule;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// With no `data`, NumPy allocates it.
PyObject* new_array(std::span<const int64_t> shape, nb::handle dtype, void* data, int flags) {
  return numpy.new_from_descr(numpy.array_type, dtype.inc_ref().ptr(), static_cast<int>(shape.size()),
                              shape.data(), nullptr, data, flags, nullptr);
}

nb::object array_over(nb::handle owner, const std::byte* data, std::span<const int64_t> shape,
                      nb::handle dtype, int flags) {
  alignas(std::max_align_t) static std::byte nothing;  // an empty tensor may have no address
  std::byte* const address = data != nullptr ? const_cast<std::byte*>(data) : &nothing;
  nb::object array = checked(new_array(shape, dtype, address, flags));
  if (numpy.set_base_object(array.ptr(), owner.inc_ref().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace

bool is_plain_array(nb::handle value) { return value.type().ptr() == numpy.array_type; }

nb::object array_in_place(nb::handle owner, std::span<std::byte> bytes, std::span<const int64_t> shape,
                          nb::handle dtype) {
  return array_over(owner, bytes.data(), shape, dtype, kWriteable);
}

nb::object array_in_place(nb::handle owner, std::span<const std::byte> bytes, std::span<const int64_t> shape,
                          nb::handle dtype) {
  return array_over(owner, bytes.data(), shape, dtype, 0);
}

nb::object empty_array(std::span<const int64_t> shape, nb::handle dtype, size_t nbytes) {
  if (nbytes < kLeastReusedBytes) return checked(new_array(shape, dtype, nullptr, 0));
  const nb::object usual_handler = checked(numpy.set_handler(memory_handler_capsule.ptr()));
  PyObject* const array = new_array(shape, dtype, nullptr, 0);
  {
    const nb::error_scope keeps_a_memory_error;
    Py_XDECREF(numpy.set_handler(usual_handler.ptr()));
  }
  return checked(array);
}

void bind_arrays(nb::module_& module) {
  load_numpy_api();
  memory_handler_capsule = nb::capsule(&memory_handler, "mem_handler").release();
  module.def("expect_writes", [](uintptr_t address, size_t nbytes) {
    without_gil_if(nbytes >= kLeastReusedBytes, [&] { expect_writes(address, nbytes); });
  });
}

}  // namespace shmtensor::python
