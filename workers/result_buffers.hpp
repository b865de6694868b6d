// The memory that one worker writes its results to. No other worker ever gets it, so a worker that a file has
// taken over can spoil only its own results.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

using SharedFd = std::shared_ptr<const UniqueFd>;

struct BufferRules {
  uint64_t bytes;       // address space; memory is taken as it is written
  uint64_t kept_bytes;  // a buffer that has taken more is not used again
  // Closing a large buffer takes a while, so the caller says how that is done.
  std::function<SharedFd(UniqueFd)> share;
};

class ResultBuffers {
 public:
  // A buffer that nobody else holds. Having a second lets the worker go on while its last result is copied
  // out.
  SharedFd take(const BufferRules& rules);
  void drop_grown();

 private:
  std::array<SharedFd, 2> buffers_;
  uint64_t kept_bytes_ = 0;
};

}  // namespace shmt
