// shmtensor._native: the client library for the Python files beside it, which hold the public API.
#include <cmath>
#include "python/native/arguments.hpp"
#include "python/native/client.hpp"
#include "python/native/queues.hpp"
#include "python/native/sources.hpp"
#include "python/native/views.hpp"

namespace shmtensor::python {
namespace {

void translate(const std::exception_ptr& thrown, void* error_for_status) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;  // a signal handler raised, which is what ended the wait
    const nb::object type =
        nb::handle(static_cast<PyObject*>(error_for_status))(static_cast<int>(error.status()));
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

}  // namespace
}  // namespace shmtensor::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's macro
  using namespace shmtensor::python;
  nb::set_leak_warnings(false);  // arrays that are alive at exit are no fault of the user's
  nb::object error_for_status = nb::module_::import_("shmtensor._errors").attr("for_status");
  nb::register_exception_translator(translate, error_for_status.release().ptr());

  module.attr("version") = shmt_version();
  nb::dict dtypes;
  for (uint32_t dtype = 1; shmt_dtype_name(dtype) != nullptr; ++dtype) dtypes[shmt_dtype_name(dtype)] = dtype;
  module.attr("dtypes") = dtypes;

  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init())
      .def("request", [](Cancellation& cancellation) { cancellation.requested = true; })
      .def("run", &Cancellation::run);
  bind_sources(module);
  bind_views(module);
  bind_client(module);
  bind_queues(module);
  module.def(
      "seconds", [](nb::handle timeout) { return seconds_of(timeout, "timeout", INFINITY); }, any());
}
