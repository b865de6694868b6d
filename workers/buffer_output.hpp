// Has a computation write into a buffer that came with its job.
#pragma once

#include <array>

#include "features/output.hpp"
#include "features/recipe/recipe.hpp"
#include "libshm/format/segment.hpp"
#include "workers/job.hpp"

namespace shmt {

// A worker is sent the same one or two buffers again and again. They stay mapped, because faulting their
// pages in would cost more than a short clip's features.
struct MappedBuffer {
  uint64_t inode = 0;
  Mapping mapping;
};
using MappedBuffers = std::array<MappedBuffer, 2>;  // the latest first

class BufferOutput : public Output {
 public:
  BufferOutput(const ObjectJob& job, const Recipe& recipe, int buffer, MappedBuffers& mapped);
  BufferOutput(const BufferOutput&) = delete;
  BufferOutput& operator=(const BufferOutput&) = delete;
  ~BufferOutput() override;

  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) override;
  int cores() const override { return static_cast<int>(job_.cores); }
  const std::vector<TensorSpec>& tensors() const { return tensors_; }

 private:
  const ObjectJob& job_;
  const Recipe& recipe_;
  int buffer_;
  Mapping& mapping_;
  std::vector<TensorSpec> tensors_;
};

}  // namespace shmt
