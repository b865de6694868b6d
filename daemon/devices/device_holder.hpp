// The child process that allocates and holds a device pool, because CUDA calls can block and the event loop
// must not. It also uploads every feature, so that a device has one context of the daemon's and not one for
// each worker. It never imports: a process that imported a client's memory would hold it after that client
// died.
#pragma once

#include <string>
#include <vector>

#include "libshm/cuda/driver.hpp"

namespace shmt {

// The first argument that makes shmtensord a holder. The device, the bytes, the lock's segment and "fd" or
// "handle" follow.
inline constexpr std::string_view kHoldPoolArgument = "--hold-cuda-pool";

// The text of the holder's first frame, which has the pool's descriptor if it is shared that way.
struct ExportedPool {
  cuda::Uuid uuid;
  cuda::IpcHandle handle;
  uint64_t bytes;  // at least those that were asked for
};

// Has it copy the start of a file into the pool. The file comes with it, and a socket for the Reply.
struct UploadRequest {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  static void fields(auto& self, auto& codec) { codec(self.offset, self.bytes); }
};

int hold_device_pool(const std::vector<std::string>& arguments);

}  // namespace shmt
