// Element types and shapes.
#pragma once

#include <shmtensor/shmtensor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shmt {

// 0 for a number that names no type.
size_t dtype_size(uint32_t dtype);
// nullptr for a number that names no type.
const char* dtype_name(uint32_t dtype);
std::optional<shmt_dtype> parse_dtype(std::string_view name);

// The gate for shapes: throws InvalidArgument on an unknown type, a negative dimension or a size over the
// limit.
uint64_t checked_nbytes(uint32_t dtype, std::span<const int64_t> shape);

struct TensorSpec {
  std::string name;
  shmt_dtype dtype = SHMT_UINT8;
  std::vector<int64_t> shape;

  uint64_t nbytes() const { return checked_nbytes(dtype, shape); }
  bool operator==(const TensorSpec&) const = default;
};

}  // namespace shmt
