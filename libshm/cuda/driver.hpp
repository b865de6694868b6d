// The CUDA driver, loaded on first use.
#pragma once

#include <optional>
#include <string>

#include "libshm/base/error.hpp"
#include "libshm/cuda/driver_api.hpp"

namespace shmt::cuda {

// Throws Unsupported, with the reason, if there is no driver or no device, or in the child of a process that
// has used CUDA.
const DriverApi& driver();
// Whether driver() has succeeded in this very process.
bool driver_is_loaded();

// Throws unless the call succeeded: "cannot WHAT: the driver's reason".
void check(Result result, const char* what);

int device_count();
Uuid device_uuid(int ordinal);
// Ordinals differ between processes; UUIDs do not.
std::optional<int> find_device(const Uuid& uuid);
// As nvidia-smi prints it.
std::string uuid_text(const Uuid& uuid);

// The one that the runtime API and torch use. The first call makes it, which takes hundreds of MiB.
void* primary_context(int ordinal);
// A stream of that context that waits for none of the program's work.
void* own_stream(int ordinal);
// Lets `ordinal` reach `peer`'s memory directly. False if the machine cannot do that.
bool enable_peer_access(int ordinal, int peer);

// For destructors: a context that has failed, or is shutting down, runs nothing more.
void if_possible(const auto& cleanup) noexcept {
  try {
    if (driver_is_loaded()) cleanup();
  } catch (const Error&) {
  }
}

// Makes a device's primary context current for a scope.
class ContextScope {
 public:
  explicit ContextScope(int ordinal);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

// In the current context: waits for a stream, or with none for all work.
void synchronize(void* stream);

}  // namespace shmt::cuda
