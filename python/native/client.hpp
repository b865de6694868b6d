#pragma once

#include <nanobind/nanobind.h>

namespace shmtensor::python {

void bind_client(nanobind::module_& module);

}  // namespace shmtensor::python
