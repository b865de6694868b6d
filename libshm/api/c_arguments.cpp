#include "libshm/api/c_arguments.hpp"

#include <cmath>
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/presets.hpp"

namespace shmt {
namespace {

Place checked_place(Client& client, uint32_t placement, int32_t device) {
  if (placement > SHMT_CUDA) fail(SHMT_INVALID_ARGUMENT, "{} is not a placement", placement);
  return {static_cast<Placement>(placement),
          placement == SHMT_CUDA ? device_row(*client.session(), device) : uint8_t{0}};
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

Contents checked_contents(std::span<const shmt_tensor> tensors, const shmt_put_options& options) {
  if (!tensors.empty()) required(tensors.data(), "tensors");
  check_tensor_count(tensors.size());
  const std::string_view meta = options.meta != nullptr ? options.meta : "";
  const std::string_view nesting = options.nesting != nullptr ? options.nesting : "";
  check_meta_size(meta);
  if (nesting.size() > kMaxNestingBytes)
    fail(SHMT_INVALID_ARGUMENT, "the nesting has {} bytes; the limit is {}", nesting.size(),
         kMaxNestingBytes);
  Contents contents{{}, std::string(meta), std::string(nesting)};
  for (const shmt_tensor& tensor : tensors) contents.tensors.push_back(checked_spec(tensor));
  return contents;
}

ReserveRequest reserve_request(Client& client, const char* key, std::span<const shmt_tensor> tensors,
                               const shmt_put_options& options, const Wait& wait) {
  check_key(required(key, "key"));
  // Field by field: GCC 12 destroys a nested aggregate twice if a later initialiser throws.
  ReserveRequest request;
  request.object.key = key;
  request.object.rule = options.overwrite != 0 ? KeyRule::kMayReplace : KeyRule::kMustBeFree;
  request.object.contents = checked_contents(tensors, options);
  request.object.evictable = options.evictable != 0;
  if (options.ttl != 0) request.object.ttl_ns = checked_ttl_ns(options.ttl);
  request.object.follows_writer = options.ttl == 0 && !request.object.evictable;
  request.place = checked_place(client, options.placement, options.device);
  request.wait_ns = wait.left_ns();
  return request;
}

void check_sources(const Contents& contents, std::span<const shmt_tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorSpec& spec = contents.tensors[i];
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
  request.place = checked_place(client, media.placement, media.device);
  return request;
}

}  // namespace shmt
