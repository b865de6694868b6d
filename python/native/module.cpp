// shmtensor._native: the client library for the Python files beside it, which hold the public API.
#include <cmath>
#include "python/native/arguments.hpp"
#include "python/native/arrays.hpp"
#include "python/native/client.hpp"
#include "python/native/content.hpp"
#include "python/native/look_up.hpp"
#include "python/native/queues.hpp"
#include "python/native/sources.hpp"
#include "python/native/views.hpp"

namespace shmtensor::python {
namespace {

nb::handle error_types;  // by shmt_status; _errors.py sets them

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;  // a signal handler raised, which is what ended the wait
    PyErr_Format(error_types[static_cast<size_t>(error.status())].ptr(), "%s", error.what());
  }
}

}  // namespace
}  // namespace shmtensor::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's macro
  using namespace shmtensor::python;
  nb::set_leak_warnings(false);  // arrays that are alive at exit are no fault of the user's
  nb::register_exception_translator(translate);
  module.def("set_error_types", [](const nb::tuple& types) { error_types = types.inc_ref(); });

  module.attr("version") = shmt_version();
  nb::dict dtypes;
  for (uint32_t dtype = 1; shmt_dtype_name(dtype) != nullptr; ++dtype) dtypes[shmt_dtype_name(dtype)] = dtype;
  module.attr("dtypes") = dtypes;

  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init())
      .def("request", [](Cancellation& cancellation) { cancellation.requested = true; })
      .def("run", &Cancellation::run);
  bind_arrays(module);
  bind_sources(module);
  bind_content(module);
  bind_views(module);
  bind_client(module);
  bind_queues(module);
  bind_look_up(module);
  module.def(
      "seconds", [](nb::handle timeout) { return seconds_of(timeout, "timeout", INFINITY); }, any());
}
