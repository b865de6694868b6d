// Reads and makes NumPy arrays through NumPy's C ABI, which takes a fraction of the time of its Python calls.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <shmtensor/writing.hpp>

namespace shmtensor::python {

namespace nb = nanobind;

// With no name. Nothing unless it is a contiguous np.ndarray of a built-in type, in this machine's byte
// order.
std::optional<TensorSpec> spec_of_plain_array(nb::handle value);

// Null for a type that NumPy itself lacks.
nb::object builtin_dtype(shmt_dtype dtype);

// It keeps `owner` alive. It is read-only if `bytes` are const.
nb::object array_in_place(nb::handle owner, std::span<std::byte> bytes, std::span<const int64_t> shape,
                          nb::handle dtype);
nb::object array_in_place(nb::handle owner, std::span<const std::byte> bytes, std::span<const int64_t> shape,
                          nb::handle dtype);

// As np.empty(), but a large one reuses the memory of an earlier one that has been freed.
nb::object empty_array(std::span<const int64_t> shape, nb::handle dtype, size_t nbytes);

void bind_arrays(nb::module_& module);

}  // namespace shmtensor::python
