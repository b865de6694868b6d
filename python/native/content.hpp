// The tensors and the metadata of a put. Plain NumPy arrays are read here; Python prepares anything else.
#pragma once

#include <deque>

#include "python/native/arguments.hpp"
#include "python/native/sources.hpp"

namespace shmtensor::python {

// From (name, dtype, shape, ...).
TensorSpec to_spec(nb::handle fields);
std::string meta_text(nb::handle meta);

class Content {
 public:
  Content(nb::handle given, nb::handle given_meta);

  // In all.
  size_t nbytes() const;

  std::vector<TensorSpec> tensors;
  std::string meta, nesting;
  int32_t device = 0;  // where the first tensor on a device is
  void* cuda_stream = nullptr;

 private:
  bool add_plain_arrays(nb::handle given);
  void add_prepared(nb::handle prepared);

  nb::object prepared_;  // which owns the memory of tensors that are given by address
  std::deque<Memory> memory_;
};

}  // namespace shmtensor::python
