#include "python/native/content.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/native/arrays.hpp"

namespace shmtensor::python {

TensorSpec to_spec(nb::handle fields) {
  return {nb::cast<std::string>(fields[0]), static_cast<shmt_dtype>(nb::cast<int>(fields[1])),
          nb::cast<Shape>(fields[2])};
}

Content::Content(nb::handle sources, std::string nesting_json, int32_t ordinal, uintptr_t stream)
    : nesting(std::move(nesting_json)),
      device(ordinal),
      cuda_stream(reinterpret_cast<void*>(stream)),
      owners_{nb::borrow(sources)} {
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
    std::optional<TensorSpec> spec = spec_of_plain_array(array);
    if (!spec || !nb::try_cast(name, spec->name, false)) return nullptr;
    tensors.push_back(std::move(*spec));
    owners_.push_back(nb::borrow(array));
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
