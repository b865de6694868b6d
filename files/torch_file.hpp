// A dict in the format of torch.save, which torch.load reads with weights_only=True and with mmap=True.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <variant>

#include "files/tensor_file.hpp"
#include "files/zip.hpp"

namespace shmt::torchfile {

struct StorageClass {
  std::string_view name;
  shmt_dtype dtype;
};
inline constexpr std::array<StorageClass, 7> kStorageClasses{{{"ByteStorage", SHMT_UINT8},
                                                              {"IntStorage", SHMT_INT32},
                                                              {"LongStorage", SHMT_INT64},
                                                              {"HalfStorage", SHMT_FLOAT16},
                                                              {"BFloat16Storage", SHMT_BFLOAT16},
                                                              {"FloatStorage", SHMT_FLOAT32},
                                                              {"DoubleStorage", SHMT_FLOAT64}}};

struct Item {
  std::string key;
  std::variant<std::string, double, FileTensor> value;  // a tensor's own name is not used
};

// Texts must be UTF-8. `comment` is the archive's, which torch ignores. Throws Unsupported for a type that no
// recipe gives.
void write_dict(int fd, std::span<const Item> items, std::string_view comment,
                uint64_t zip64_from = kZip64From);

// What is directly in a dict that torch.save pickled, by its keys.
struct PickledDict {
  struct Tensor {
    TensorSpec spec;
    std::string storage;  // its bytes are in the archive's data/STORAGE
    uint64_t offset;      // in elements
  };
  std::vector<Tensor> tensors;
  std::map<std::string, int64_t> integers;
};

// It runs nothing, and finds nothing in a pickle that it does not understand.
PickledDict read_pickled_dict(std::string_view pickle);

}  // namespace shmt::torchfile
