#include "python/native/arrays.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "python/native/spare_memory.hpp"
#include "python/native/waiting.hpp"

namespace shmtensor::python {
namespace {

// The entries of NumPy's table of functions that are used here. Their places are part of its ABI, and the
// same from 1.22 on, so the build needs no NumPy headers.
struct NumpyApi {
  PyObject* array_type;
  PyObject* (*descr_from_type)(int code);
  PyObject* (*new_from_descr)(PyObject* type, PyObject* dtype, int rank, const int64_t* shape,
                              const int64_t* strides, void* data, int flags, PyObject* prototype);
  int (*set_base_object)(PyObject* array, PyObject* base);
  PyObject* (*set_handler)(PyObject* handler);
} numpy;

// The first fields of PyArray_Descr and PyArrayObject, which NumPy's own macros read.
struct DtypeFields {
  PyObject head;
  PyObject* scalar_type;
  char kind, code, byte_order, unused;
  int number;
};
struct ArrayFields {
  PyObject head;
  void* data;
  int rank;
  const int64_t *shape, *strides;
  PyObject* base;
  const DtypeFields* dtype;
  int flags;
};
constexpr int kContiguous = 0x1, kWriteable = 0x400;  // of ArrayFields::flags
constexpr int kBuiltinTypes = 24;                     // the numbers of other packages' types are higher

// NumPy's one-letter codes.
constexpr std::string_view kCodes = "?bhilqBHILQefdFD";
constexpr std::array kTypes{SHMT_BOOL,    SHMT_INT8,    SHMT_INT16,     SHMT_INT32,
                            SHMT_INT64,   SHMT_INT64,   SHMT_UINT8,     SHMT_UINT16,
                            SHMT_UINT32,  SHMT_UINT64,  SHMT_UINT64,    SHMT_FLOAT16,
                            SHMT_FLOAT32, SHMT_FLOAT64, SHMT_COMPLEX64, SHMT_COMPLEX128};
static_assert(sizeof(long) == 8 && std::endian::native == std::endian::little);

void load_numpy_api() {
  const nb::object version = nb::module_::import_("numpy").attr("__version__");
  const bool is_first = nb::cast<std::string_view>(version).starts_with("1.");
  const char* module = is_first ? "numpy.core._multiarray_umath" : "numpy._core._multiarray_umath";
  const auto capsule = nb::cast<nb::capsule>(nb::module_::import_(module).attr("_ARRAY_API"));
  void* const* table = static_cast<void**>(capsule.data());
  numpy = {static_cast<PyObject*>(table[2]), reinterpret_cast<decltype(numpy.descr_from_type)>(table[45]),
           reinterpret_cast<decltype(numpy.new_from_descr)>(table[94]),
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

std::optional<TensorSpec> spec_of_plain_array(nb::handle value) {
  if (value.type().ptr() != numpy.array_type) return std::nullopt;
  const auto& array = *reinterpret_cast<const ArrayFields*>(value.ptr());
  const size_t index = kCodes.find(array.dtype->code);
  if ((array.flags & kContiguous) == 0 || array.dtype->number >= kBuiltinTypes ||
      array.dtype->byte_order == '>' || index == std::string_view::npos)
    return std::nullopt;
  TensorSpec spec{{},
                  kTypes[index],
                  Shape(array.shape, array.shape + array.rank),
                  array.data,
                  shmt_dtype_size(kTypes[index])};
  for (const int64_t dimension : spec.shape) spec.nbytes *= static_cast<size_t>(dimension);
  return spec;
}

nb::object builtin_dtype(shmt_dtype dtype) {
  const auto index = static_cast<size_t>(std::ranges::find(kTypes, dtype) - kTypes.begin());
  return index < kTypes.size() ? checked(numpy.descr_from_type(kCodes[index])) : nb::object();
}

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
  module.def("empty_bytes", [](int64_t count) {
    return empty_array({&count, 1}, builtin_dtype(SHMT_UINT8), static_cast<size_t>(count));
  });
  module.def("expect_writes", [](uintptr_t address, size_t nbytes) {
    without_gil_if(nbytes >= kLeastReusedBytes, [&] { expect_writes(address, nbytes); });
  });
}

}  // namespace shmtensor::python
