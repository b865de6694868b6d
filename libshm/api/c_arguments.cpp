#include "libshm/api/c_arguments.hpp"

#include <cmath>
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/presets.hpp"

namespace shmt {
namespace {

constexpr double kDefaultTtl = 600;

void set_placement(auto& request, Client& client, uint32_t placement, int32_t device) {
  if (placement > SHMT_CUDA) fail(SHMT_INVALID_ARGUMENT, "{} is not a placement", placement);
  const auto place =
      access_to(placement)->locate(*client.session(), static_cast<Placement>(placement), device);
  request.placement = place.placement;
  request.device = place.device;
}

TensorSpec checked_spec(const shmt_tensor& tensor) {
  const std::span shape(tensor.rank > 0 ? required(tensor.shape, "a tensor's shape") : nullptr, tensor.rank);
  checked_nbytes(tensor.dtype, shape);
  return {required(tensor.name, "a tensor's name"), shmt_dtype(tensor.dtype), {shape.begin(), shape.end()}};
}

}  // namespace

uint64_t checked_ttl_ns(double ttl) {
  if (!(ttl > 0)) fail(SHMT_INVALID_ARGUMENT, "ttl is {}, but must be more than 0 seconds", ttl);
  const uint64_t ttl_ns = to_ns(ttl);
  return ttl_ns == kForever ? 0 : ttl_ns;
}

uint64_t room_wait_ns(double timeout) {
  if (std::isinf(timeout)) return kForever;
  const uint64_t timeout_ns = to_ns(timeout);
  if (timeout_ns == kForever) return 0;
  // A little less, so that the caller hears Full and why, not Timeout.
  return timeout_ns - std::min(timeout_ns / 2, 50 * kMillisecond);
}

CreateRequest content_request(std::span<const shmt_tensor> tensors, const shmt_put_options& options) {
  CreateRequest request;
  if (!tensors.empty()) required(tensors.data(), "tensors");
  for (const shmt_tensor& tensor : tensors) request.tensors.push_back(checked_spec(tensor));
  if (options.meta != nullptr) request.meta = options.meta;
  check_meta_size(request.meta);
  if (options.nesting != nullptr) request.nesting = options.nesting;
  if (request.nesting.size() > kMaxNestingBytes)
    fail(SHMT_INVALID_ARGUMENT, "the nesting has {} bytes; the limit is {}", request.nesting.size(),
         kMaxNestingBytes);
  request.wait_ns = checked_ns(options.timeout, "timeout");
  return request;
}

CreateRequest create_request(Client& client, const char* key, std::span<const shmt_tensor> tensors,
                             const shmt_put_options& options) {
  check_key(required(key, "key"));
  CreateRequest request = content_request(tensors, options);
  request.key = key;
  request.evictable = options.evictable != 0;
  request.overwrite = options.overwrite != 0;
  request.ttl_ns = checked_ttl_ns(options.ttl == 0 ? kDefaultTtl : options.ttl);
  set_placement(request, client, options.placement, options.device);
  return request;
}

void check_sources(const CreateRequest& request, std::span<const shmt_tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorSpec& spec = request.tensors[i];
    if (tensors[i].nbytes != spec.nbytes()) {
      fail(SHMT_INVALID_ARGUMENT, "tensor {} has {} bytes, but its shape and type make {}", quote(spec.name),
           tensors[i].nbytes, spec.nbytes());
    }
    if (tensors[i].nbytes > 0) required(tensors[i].data, "a tensor's data");
  }
}

ComputeRequest compute_request(Client& client, const char* kind, const char* recipe,
                               const shmt_media& media) {
  ComputeRequest request{.kind = required(kind, "kind"), .recipe = required(recipe, "recipe")};
  request.recipe = with_model_settings(request.kind, std::move(request.recipe));
  request.keep = media.keep != 0;
  set_placement(request, client, media.placement, media.device);
  return request;
}

}  // namespace shmt
