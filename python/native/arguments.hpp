// Users' arguments come as they are and are converted here, so that a wrong one gets an error that names it.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include <shmtensor/client.hpp>

namespace shmtensor::python {

namespace nb = nanobind;

// For the binding of a function that takes a user's value, which may be None.
inline auto any() { return nb::arg().none(); }

std::string text_of(nb::handle value, const char* what);
double seconds_of(nb::handle value, const char* what, double for_none);
int64_t integer_of(nb::handle value, const char* what);
bool truth_of(nb::handle value);
// From "pool", "named", "cuda" or "cuda:N". Only the last sets the device.
void set_placement(PutOptions& options, nb::handle value);

}  // namespace shmtensor::python
