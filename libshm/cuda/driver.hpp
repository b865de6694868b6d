// The CUDA driver, loaded on first use.
#pragma once

#include <optional>
#include <string>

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

// Makes a device's primary context, the one that the runtime API and torch use, current for a scope.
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
