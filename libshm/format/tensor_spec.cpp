#include "libshm/format/tensor_spec.hpp"

#include <array>

#include "libshm/base/error.hpp"
#include "libshm/format/limits.hpp"

namespace shmt {
namespace {

struct TypeInfo {
  const char* name;
  size_t size;
};

// Indexed by shmt_dtype.
constexpr std::array<TypeInfo, 18> kTypes{{{nullptr, 0},
                                           {"bool", 1},
                                           {"int8", 1},
                                           {"int16", 2},
                                           {"int32", 4},
                                           {"int64", 8},
                                           {"uint8", 1},
                                           {"float16", 2},
                                           {"bfloat16", 2},
                                           {"float32", 4},
                                           {"float64", 8},
                                           {"float8_e4m3fn", 1},
                                           {"float8_e5m2", 1},
                                           {"uint16", 2},
                                           {"uint32", 4},
                                           {"uint64", 8},
                                           {"complex64", 8},
                                           {"complex128", 16}}};

const TypeInfo& info(uint32_t dtype) { return kTypes[dtype < kTypes.size() ? dtype : 0]; }

}  // namespace

size_t dtype_size(uint32_t dtype) { return info(dtype).size; }

const char* dtype_name(uint32_t dtype) { return info(dtype).name; }

std::optional<shmt_dtype> parse_dtype(std::string_view name) {
  for (uint32_t dtype = 1; dtype < kTypes.size(); ++dtype) {
    if (name == kTypes[dtype].name) return static_cast<shmt_dtype>(dtype);
  }
  return std::nullopt;
}

uint64_t checked_nbytes(uint32_t dtype, std::span<const int64_t> shape) {
  uint64_t bytes = dtype_size(dtype);
  if (bytes == 0) fail(SHMT_INVALID_ARGUMENT, "{} is not a tensor type", dtype);
  if (shape.size() > kMaxRank) {
    fail(SHMT_INVALID_ARGUMENT, "a tensor has {} dimensions; the limit is {}", shape.size(), kMaxRank);
  }
  // The other dimensions of an empty tensor are bounded too, so that no reader's strides overflow.
  bool empty = false;
  for (const int64_t dimension : shape) {
    if (dimension < 0) fail(SHMT_INVALID_ARGUMENT, "a tensor has the negative dimension {}", dimension);
    if (dimension == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(bytes, dimension, &bytes) || bytes > kMaxObjectBytes) {
      fail(SHMT_INVALID_ARGUMENT, "a tensor's shape is over the limit of {} GiB", kMaxObjectBytes / kGiB);
    }
  }
  return empty ? 0 : bytes;
}

}  // namespace shmt
