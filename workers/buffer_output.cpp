#include "workers/buffer_output.hpp"

#include <sys/mman.h>

#include "features/layout/finished_result.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

BufferOutput::BufferOutput(const ObjectJob& job, const Recipe& recipe, int buffer, MappedBuffers& mapped)
    : job_(job), recipe_(recipe), buffer_(buffer), mapping_(mapped[0].mapping) {
  const uint64_t inode = file_status(buffer).st_ino;
  if (mapped[0].inode != inode) std::swap(mapped[0], mapped[1]);
  if (mapped[0].inode != inode) mapped[0] = {inode};
}

BufferOutput::~BufferOutput() {
  if (mapping_.size() > job_.kept_bytes) mapping_ = {};
}

std::vector<std::byte*> BufferOutput::allocate(const std::vector<TensorSpec>& tensors) {
  const FinishedResult result(recipe_, tensors);
  if (result.layout().bytes > job_.capacity) {
    fail(SHMT_FULL, "cannot reserve {} for the result: the whole capacity is {} (raise {})",
         human_bytes(result.layout().bytes), human_bytes(job_.capacity), job_.capacity_flag);
  }
  const ObjectLayout& layout = result.handed_layout();
  if (const uint64_t bytes = round_up(std::max<uint64_t>(layout.bytes, 1), kHugePage);
      bytes > mapping_.size()) {
    mapping_ = Mapping(buffer_, Access::kWrite, 0, bytes);
    for (uint64_t offset = 0; offset < bytes; offset += kHugePage) make_huge_page(mapping_.data() + offset);
  }
  tensors_ = tensors;
  std::vector<std::byte*> buffers;
  for (const uint64_t offset : layout.offsets) buffers.push_back(mapping_.data() + offset);
  return buffers;
}

}  // namespace shmt
