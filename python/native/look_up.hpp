// The one pass that turns uint8 pixels into a processor's result: a strided copy through tables.
#pragma once

#include <nanobind/nanobind.h>

namespace shmtensor::python {

void bind_look_up(nanobind::module_& module);

}  // namespace shmtensor::python
