#include "workers/object_output.hpp"

#include <sys/mman.h>

#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// Long enough for readers to finish with the results just before; short enough to report a pool that stays
// full.
constexpr uint64_t kSpaceWait = kSecond;

// Shared memory, like every other result, so that it does not count against the worker's own limit.
Mapping scratch_memory(uint64_t bytes) {
  const UniqueFd file(memfd_create("shmtensor-staging", MFD_CLOEXEC));
  if (!file) fail_errno("cannot make a memfd");
  commit_range(file.get(), 0, bytes);
  return {file.get(), Access::kWrite, 0, bytes};
}

}  // namespace

std::vector<std::byte*> ObjectOutput::allocate(const std::vector<TensorSpec>& tensors) {
  draft_.emplace(client_.session(), CreateRequest{.key = job_.key,
                                                  .tensors = tensors,
                                                  .placement = job_.placement,
                                                  .device = job_.device,
                                                  .wait_ns = kSpaceWait,
                                                  .ticket = job_.ticket});
  std::vector<std::byte*> buffers;
  if (draft_->tensor(0).on_device != 0) {
    const ObjectLayout layout = lay_out(tensors, Kind::kTensors);
    staging_ = scratch_memory(layout.bytes + 1);
    for (const uint64_t offset : layout.offsets) buffers.push_back(staging_.data() + offset);
    staged_ = buffers;
  } else {
    for (size_t i = 0; i < tensors.size(); ++i)
      buffers.push_back(static_cast<std::byte*>(draft_->tensor(i).data));
  }
  return buffers;
}

void ObjectOutput::publish(std::string meta) {
  for (size_t i = 0; i < staged_.size(); ++i) draft_->write(i, staged_[i], false, nullptr);
  draft_.value().seal(std::move(meta));
}

}  // namespace shmt
