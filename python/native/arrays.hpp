// Makes NumPy arrays through NumPy's C API, which takes a fraction of the time of a call of np.ndarray().
#pragma once

#include <nanobind/nanobind.h>

#include <span>

namespace shmtensor::python {

namespace nb = nanobind;

bool is_plain_array(nb::handle value);

// It keeps `owner` alive. It is read-only if `bytes` are const.
nb::object array_in_place(nb::handle owner, std::span<std::byte> bytes, std::span<const int64_t> shape,
                          nb::handle dtype);
nb::object array_in_place(nb::handle owner, std::span<const std::byte> bytes, std::span<const int64_t> shape,
                          nb::handle dtype);

// As np.empty(), but a large one reuses the memory of an earlier one that has been freed.
nb::object empty_array(std::span<const int64_t> shape, nb::handle dtype, size_t nbytes);

void bind_arrays(nb::module_& module);

}  // namespace shmtensor::python
