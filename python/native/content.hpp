// The tensors of a put. A dict of plain NumPy arrays is read here; _content.py prepares anything else.
#pragma once

#include <forward_list>

#include "python/native/arguments.hpp"
#include "python/native/sources.hpp"

namespace shmtensor::python {

// From (name, dtype, shape, ...).
TensorSpec to_spec(nb::handle fields);

class Content {
 public:
  Content() = default;
  // From a list of _sources.Source.
  Content(nb::handle sources, std::string nesting_json, int32_t ordinal, uintptr_t stream);
  Content(const Content&) = delete;
  Content& operator=(const Content&) = delete;

  // `given` if it is a Content. Else this one, after it has read a dict of plain arrays. Else null.
  const Content* read(nb::handle given);

  size_t nbytes() const;

  std::vector<TensorSpec> tensors;
  std::string nesting;
  int32_t device = 0;  // where the first tensor on a device is
  void* cuda_stream = nullptr;

 private:
  std::vector<nb::object> owners_;  // of the tensors' memory
  std::forward_list<Memory> memory_;
};

void bind_content(nb::module_& module);

}  // namespace shmtensor::python
