// A dict in the format of torch.save, which torch.load reads with weights_only=True and with mmap=True.
#pragma once

#include <span>
#include <string>
#include <variant>

#include "files/zip.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt::torchfile {

struct Tensor {
  TensorSpec spec;  // its name is not used
  const std::byte* data;
};

struct Item {
  std::string key;
  std::variant<std::string, double, Tensor> value;
};

// Texts must be UTF-8. Throws Unsupported for a type that no recipe gives.
void write_dict(int fd, std::span<const Item> items, uint64_t zip64_from = kZip64From);

}  // namespace shmt::torchfile
