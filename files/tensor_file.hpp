// .npy and .safetensors files. Readers throw InvalidArgument on a file that is not whole.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libshm/format/tensor_spec.hpp"

namespace shmt {

struct FileTensor {
  TensorSpec spec;
  std::string_view bytes;
};

struct TensorFile {
  std::vector<FileTensor> tensors;  // in the file's bytes, or in `converted`
  std::string meta;                 // a JSON object, or empty
  std::deque<std::string> converted;
};

// Its one tensor has no name.
TensorFile read_npy(std::string_view file);
// Throws if NumPy has no such type.
std::string npy_header(const TensorSpec& tensor);

struct SafetensorsHeader {
  struct Tensor {
    TensorSpec spec;
    uint64_t offset;  // from the header's end
  };
  std::vector<Tensor> tensors;
  std::optional<std::map<std::string, std::string>> meta;
};

// `json` is the header without the length before it, and `data_bytes` the size of what follows it.
SafetensorsHeader read_safetensors_header(std::string_view json, uint64_t data_bytes);
TensorFile read_safetensors(std::string_view file);
// Widest first, so that each tensor is aligned for readers that map the file.
void order_for_alignment(std::vector<FileTensor>& tensors);
// The tensors' bytes follow it in their order. Metadata that is not text becomes its JSON text.
std::string safetensors_header(const std::vector<FileTensor>& tensors, std::string_view meta);

}  // namespace shmt
