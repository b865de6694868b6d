#include "python/native/content.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "python/native/arrays.hpp"

namespace shmtensor::python {
namespace {

// From the buffer protocol's code for an aligned element in this machine's byte order.
std::optional<shmt_dtype> dtype_of_format(std::string_view format) {
  constexpr std::string_view kCodes = "?bhilqBHILQefd";
  constexpr std::array kTypes{SHMT_BOOL,   SHMT_INT8,    SHMT_INT16,   SHMT_INT32,  SHMT_INT64,
                              SHMT_INT64,  SHMT_UINT8,   SHMT_UINT16,  SHMT_UINT32, SHMT_UINT64,
                              SHMT_UINT64, SHMT_FLOAT16, SHMT_FLOAT32, SHMT_FLOAT64};
  static_assert(sizeof(long) == 8);
  const size_t index = format.size() == 1 ? kCodes.find(format[0]) : std::string_view::npos;
  return index < kTypes.size() ? std::optional(kTypes[index]) : std::nullopt;
}

}  // namespace

TensorSpec to_spec(nb::handle fields) {
  return {nb::cast<std::string>(fields[0]), static_cast<shmt_dtype>(nb::cast<int>(fields[1])),
          nb::cast<Shape>(fields[2])};
}

Content::Content(nb::handle sources, std::string nesting_json, int32_t ordinal, uintptr_t stream)
    : nesting(std::move(nesting_json)),
      device(ordinal),
      cuda_stream(reinterpret_cast<void*>(stream)),
      sources_(nb::borrow(sources)) {
  for (const nb::handle source : sources) {
    const Memory& memory = memory_.emplace_front(source[3], nb::cast<size_t>(source[4]), Memory::kReadable);
    TensorSpec& tensor = tensors.emplace_back(to_spec(source));
    tensor.data = memory.data();
    tensor.nbytes = memory.size();
    tensor.on_device = nb::cast<bool>(source[5]);
  }
}

const Content* Content::read(nb::handle given) {
  if (!PyDict_CheckExact(given.ptr()))
    return nb::isinstance<Content>(given) ? nb::inst_ptr<Content>(given) : nullptr;
  for (const auto [name, array] : nb::borrow<nb::dict>(given)) {
    std::string text;
    if (!is_plain_array(array) || !nb::try_cast(name, text, false)) return nullptr;
    const Py_buffer* layout = memory_.emplace_front(array).layout();
    const auto dtype = layout != nullptr ? dtype_of_format(layout->format) : std::nullopt;
    if (!dtype) return nullptr;
    tensors.push_back({std::move(text), *dtype, Shape(layout->shape, layout->shape + layout->ndim),
                       layout->buf, static_cast<size_t>(layout->len)});
  }
  return this;
}

size_t Content::nbytes() const {
  size_t bytes = 0;
  for (const TensorSpec& tensor : tensors) bytes += tensor.nbytes;
  return bytes;
}

void bind_content(nb::module_& module) {
  nb::class_<Content>(module, "Content")
      .def(nb::init<nb::handle, std::string, int32_t, uintptr_t>())
      .def_prop_ro("nbytes", &Content::nbytes)
      .def_prop_ro("on_device", [](const Content& content) {
        return std::ranges::any_of(content.tensors, &TensorSpec::on_device);
      });
}

}  // namespace shmtensor::python
