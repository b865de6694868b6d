// What a put is given, and how it crosses the C ABI.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <shmtensor/handles.hpp>

namespace shmtensor {

// A tensor to write. A create needs no data.
struct TensorSpec {
  std::string name;
  shmt_dtype dtype = SHMT_UINT8;
  Shape shape{};
  const void* data = nullptr;
  size_t nbytes = 0;
  bool on_device = false;
};

struct PutOptions {
  std::string meta{};
  std::optional<double> ttl{};  // with none, it stays while this process lives
  double timeout = 0;
  bool evictable = false;
  shmt_placement placement = SHMT_POOL;
  int32_t device = 0;
  void* cuda_stream = nullptr;
  uint64_t* id = nullptr;
  std::string nesting{};
  bool overwrite = false;
  bool zero = true;  // for a draft
};

namespace detail {

inline std::vector<shmt_tensor> to_c(const std::vector<TensorSpec>& tensors) {
  std::vector<shmt_tensor> plain;
  plain.reserve(tensors.size());
  for (const TensorSpec& tensor : tensors) {
    plain.push_back({c_text(tensor.name), tensor.shape.data(), const_cast<void*>(tensor.data), tensor.nbytes,
                     static_cast<uint32_t>(tensor.shape.size()), static_cast<uint16_t>(tensor.dtype),
                     tensor.on_device});
  }
  return plain;
}

// In C a ttl of 0 stands for none, which here would keep an object whose time has run out.
inline double c_ttl(std::optional<double> ttl) {
  if (ttl == 0) throw InvalidArgument("ttl is 0, but must be more than 0 seconds");
  return ttl.value_or(0);
}

inline shmt_put_options to_c(const PutOptions& options) {
  return {sizeof(shmt_put_options),
          c_text(options.meta),
          c_ttl(options.ttl),
          options.timeout,
          options.cuda_stream,
          options.id,
          options.placement,
          options.device,
          options.evictable,
          0,
          c_text(options.nesting),
          options.overwrite,
          !options.zero};
}

}  // namespace detail
}  // namespace shmtensor
