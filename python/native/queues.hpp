#pragma once

#include <nanobind/nanobind.h>

namespace shmtensor::python {

// Queues, messages and watchers.
void bind_queues(nanobind::module_& module);

}  // namespace shmtensor::python
