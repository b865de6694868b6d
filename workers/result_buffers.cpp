#include "workers/result_buffers.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/layout.hpp"

namespace shmt {

SharedFd ResultBuffers::take(const BufferRules& rules) {
  kept_bytes_ = rules.kept_bytes;
  for (const SharedFd& buffer : buffers_) {
    if (buffer.use_count() == 1) return buffer;
  }
  UniqueFd fresh(memfd_create("shmtensor-result", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Sealed, so that the worker can neither take more memory nor cut a result short while it is copied.
  if (!fresh || ftruncate(fresh.get(), static_cast<off_t>(round_up(rules.bytes, kHugePage))) != 0 ||
      fcntl(fresh.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail_errno("cannot make a buffer for the result");
  }
  if (buffers_[0]) std::swap(buffers_[0], buffers_[1]);
  return buffers_[0] = rules.share(std::move(fresh));
}

void ResultBuffers::drop_grown() {
  for (SharedFd& buffer : buffers_) {
    if (buffer && static_cast<uint64_t>(file_status(buffer->get()).st_blocks) * 512 > kept_bytes_)
      buffer.reset();
  }
}

}  // namespace shmt
