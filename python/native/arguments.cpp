#include "python/native/arguments.hpp"

#include <nanobind/stl/string_view.h>

#include <charconv>

namespace shmtensor::python {
namespace {

[[noreturn]] void fail_type(nb::handle value, const char* what, const char* wanted) {
  PyErr_Clear();
  PyErr_Format(PyExc_TypeError, "%s must be %s, not %S", what, wanted, nb::inst_name(value).ptr());
  throw nb::python_error();
}

}  // namespace

std::string text_of(nb::handle value, const char* what) {
  if (!nb::isinstance<nb::str>(value)) fail_type(value, what, "a str");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) {
    PyErr_Format(PyExc_TypeError, "%s is not text: %A has a lone surrogate", what, value.ptr());
    throw nb::python_error();
  }
  return {text, static_cast<size_t>(size)};
}

double seconds_of(nb::handle value, const char* what, double for_none) {
  if (value.is_none()) return for_none;
  const double seconds = PyFloat_AsDouble(value.ptr());
  if (seconds == -1 && PyErr_Occurred() != nullptr) fail_type(value, what, "a number of seconds");
  return seconds;
}

int64_t integer_of(nb::handle value, const char* what) {
  const int64_t integer = PyLong_AsLongLong(value.ptr());
  if (integer == -1 && PyErr_Occurred() != nullptr) fail_type(value, what, "an int of up to 63 bits");
  return integer;
}

bool truth_of(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

void set_placement(PutOptions& options, nb::handle value) {
  std::string_view text;
  nb::try_cast(value, text, false);
  if (text == "pool") return;
  options.placement = text == "named" ? SHMT_NAMED : SHMT_CUDA;
  if (text == "named" || text == "cuda") return;
  if (text.starts_with("cuda:")) {
    const auto [end, error] = std::from_chars(text.begin() + 5, text.end(), options.device);
    if (error == std::errc() && end == text.end() && options.device >= 0) return;
  }
  const nb::str shown = nb::steal<nb::str>(PyUnicode_FromFormat("%.40R", value.ptr()));
  if (!shown.is_valid()) throw nb::python_error();
  throw InvalidArgument("unknown placement " + std::string(shown.c_str()) +
                        " (known: pool, named, cuda, cuda:N)");
}

}  // namespace shmtensor::python
