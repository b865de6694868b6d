// A dict in the format of torch.save, which torch.load reads with weights_only=True and with mmap=True.
#pragma once

#include <span>
#include <string>
#include <variant>

#include "files/tensor_file.hpp"
#include "files/zip.hpp"

namespace shmt::torchfile {

struct Item {
  std::string key;
  std::variant<std::string, double, FileTensor> value;  // a tensor's own name is not used
};

// Texts must be UTF-8. Throws Unsupported for a type that no recipe gives.
void write_dict(int fd, std::span<const Item> items, uint64_t zip64_from = kZip64From);

}  // namespace shmt::torchfile
