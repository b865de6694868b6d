#pragma once

#include <cstddef>
#include <vector>

#include "libshm/format/tensor_spec.hpp"

namespace shmt {

// Where a computation writes its tensors, and what it may spend on them.
class Output {
 public:
  virtual ~Output() = default;

  // One buffer for each tensor, aligned to 64 bytes, with no room past its end. The buffers hold old data, so
  // every byte must be written. Calling again discards the buffers of the earlier call. Throws Full.
  virtual std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) = 0;

  // How many cores the computation may use.
  virtual int cores() const = 0;
};

}  // namespace shmt
