#include "daemon/devices/device_holder.hpp"

#include "libshm/base/system.hpp"
#include "libshm/cuda/copy.hpp"
#include "libshm/cuda/device_mapping.hpp"
#include "libshm/format/layout.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/job.hpp"
#include "workers/worker_process.hpp"

namespace shmt {
namespace {

int ordinal_of(const std::string& device) {
  if (!device.starts_with("GPU-")) return std::stoi(device);
  std::vector<int> matches;
  for (int ordinal = 0; ordinal < cuda::device_count(); ++ordinal) {
    if (cuda::uuid_text(cuda::device_uuid(ordinal)).starts_with(device)) matches.push_back(ordinal);
  }
  if (matches.size() != 1) fail(SHMT_UNSUPPORTED, "{} CUDA devices have that UUID", matches.size());
  return matches[0];
}

// The memory is never freed: an importer may have it open until this process has gone.
struct HeldPool {
  HeldPool(const std::string& device, uint64_t bytes, bool share_by_fd) : ordinal(ordinal_of(device)) {
    exported.uuid = cuda::device_uuid(ordinal);
    // A handle can expose the whole 2 MiB block that its allocation lies in, so a pool is whole blocks.
    bytes = round_up(bytes, kHugePage);
    if (share_by_fd) bytes = round_up(bytes, cuda::shareable_granularity(ordinal));
    exported.bytes = bytes;
    if (share_by_fd) {
      fd = cuda::allocate_shareable(ordinal, bytes);
      base = mapping.emplace(fd.get(), bytes, ordinal, Access::kWrite).base();
      return;
    }
    const cuda::ContextScope context(ordinal);
    cuda::check(cuda::driver().cuMemAlloc_v2(&base, bytes), "allocate the pool");
    cuda::check(cuda::driver().cuIpcGetMemHandle(&exported.handle, base), "export the pool");
  }

  void upload(const UploadRequest& request, int file) const {
    if (request.bytes == 0) return;
    const Mapping source(file, Access::kRead, 0, request.bytes);
    cuda::copy(base + request.offset, ordinal, {source.data(), request.bytes, false, nullptr},
               cuda::Direction::kFromCaller);
  }

  int ordinal;
  cuda::Address base = 0;
  ExportedPool exported{};
  UniqueFd fd;
  std::optional<cuda::DescriptorMapping> mapping;
};

// The frame that answers with the step's text, or with why it failed.
std::string outcome_of(shmt_status on_failure, const std::function<std::string()>& step) {
  try {
    return encode_frame({}, Reply{0, step()});
  } catch (const std::exception& error) {
    return encode_frame({.code = static_cast<uint16_t>(on_failure)}, Reply{0, error.what()});
  }
}

}  // namespace

int hold_device_pool(const std::vector<std::string>& arguments) {
  die_with_parent();
  std::optional<HeldPool> pool;
  UniqueFd lock;
  std::vector<int> fds;
  const std::string first_frame = outcome_of(SHMT_UNSUPPORTED, [&] {
    pool.emplace(arguments.at(0), std::stoull(arguments.at(1)), arguments.at(3) == "fd");
    lock = open_segment(arguments.at(2), Access::kWrite);
    if (!try_lock(lock.get())) fail(SHMT_UNAVAILABLE, "another program has locked the pool's segment");
    if (pool->fd) fds.push_back(pool->fd.get());
    return std::string(reinterpret_cast<const char*>(&pool->exported), sizeof pool->exported);
  });
  send_some(kWorkerChannelFd, first_frame, fds);

  for (FrameReader request; request.await(kWorkerChannelFd); request.clear()) {
    send_some(request.fds.at(1).get(), outcome_of(SHMT_UNAVAILABLE, [&] {
                pool.value().upload(decode<UploadRequest>(request.body()), request.fds.at(0).get());
                return std::string();
              }));
  }
  return 0;
}

}  // namespace shmt
