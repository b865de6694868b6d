// The part of the CUDA driver API that is used, declared here so that no build needs the toolkit. Where
// cuda.h is installed, tests/cuda compares every declaration with it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace shmt::cuda {

using Result = int;
using Address = unsigned long long;
using AllocationHandle = unsigned long long;
using Uuid = std::array<uint8_t, 16>;
using IpcHandle = std::array<uint8_t, 64>;

inline constexpr Result kSuccess = 0;
inline constexpr Result kErrorInvalidValue = 1;
inline constexpr Result kErrorOutOfMemory = 2;
inline constexpr Result kErrorNotInitialized = 3;
inline constexpr Result kErrorNotReady = 600;
inline constexpr int kPointerDeviceOrdinal = 9;
inline constexpr unsigned kLazyPeerAccess = 1;
inline constexpr unsigned kRegisterPortable = 1;
inline constexpr uintptr_t kPerThreadStream = 2;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr int kRelaxedCaptureMode = 2;
inline constexpr int kPinnedAllocation = 1;
inline constexpr int kDescriptorHandle = 1;
inline constexpr int kDeviceLocation = 1;
inline constexpr int kMinimumGranularity = 0;
inline constexpr int kReadAccess = 1;
inline constexpr int kReadWriteAccess = 3;

struct Location {
  int type;
  int ordinal;
};

struct AllocationProperties {
  int type;
  int handle_types;
  Location location;
  void* for_windows;
  std::array<uint8_t, 8> flags;
};

struct AccessRule {
  Location location;
  int access;
};

// X(symbol, parameters)
#define SHMT_CUDA_FUNCTIONS(X)                                                                             \
  X(cuInit, (unsigned flags))                                                                              \
  X(cuGetErrorString, (Result result, const char** description))                                           \
  X(cuDeviceGetCount, (int* count))                                                                        \
  X(cuDeviceGet, (int* device, int ordinal))                                                               \
  X(cuDeviceGetUuid_v2, (Uuid * uuid, int device))                                                         \
  X(cuDevicePrimaryCtxRetain, (void** context, int device))                                                \
  X(cuCtxPushCurrent_v2, (void* context))                                                                  \
  X(cuCtxPopCurrent_v2, (void** context))                                                                  \
  X(cuCtxSynchronize, ())                                                                                  \
  X(cuStreamSynchronize, (void* stream))                                                                   \
  X(cuStreamCreate, (void** stream, unsigned flags))                                                       \
  X(cuEventCreate, (void** event, unsigned flags))                                                         \
  X(cuEventRecord, (void* event, void* stream))                                                            \
  X(cuEventQuery, (void* event))                                                                           \
  X(cuEventDestroy_v2, (void* event))                                                                      \
  X(cuThreadExchangeStreamCaptureMode, (int* mode))                                                        \
  X(cuMemCreate, (AllocationHandle * handle, size_t bytes, const AllocationProperties* properties,         \
                  unsigned long long flags))                                                               \
  X(cuMemGetAllocationGranularity, (size_t * bytes, const AllocationProperties* properties, int which))    \
  X(cuMemRelease, (AllocationHandle handle))                                                               \
  X(cuMemExportToShareableHandle, (void* fd, AllocationHandle handle, int type, unsigned long long flags)) \
  X(cuMemImportFromShareableHandle, (AllocationHandle * handle, void* fd, int type))                       \
  X(cuMemAddressReserve,                                                                                   \
    (Address * address, size_t bytes, size_t alignment, Address hint, unsigned long long flags))           \
  X(cuMemAddressFree, (Address address, size_t bytes))                                                     \
  X(cuMemMap,                                                                                              \
    (Address address, size_t bytes, size_t offset, AllocationHandle handle, unsigned long long flags))     \
  X(cuMemUnmap, (Address address, size_t bytes))                                                           \
  X(cuMemSetAccess, (Address address, size_t bytes, const AccessRule* rules, size_t count))                \
  X(cuDeviceCanAccessPeer, (int* can, int device, int peer))                                               \
  X(cuCtxEnablePeerAccess, (void* peer_context, unsigned flags))                                           \
  X(cuMemcpyPeerAsync,                                                                                     \
    (Address to, void* to_context, Address from, void* from_context, size_t bytes, void* stream))          \
  X(cuMemAlloc_v2, (Address * address, size_t bytes))                                                      \
  X(cuIpcGetMemHandle, (IpcHandle * handle, Address address))                                              \
  X(cuIpcOpenMemHandle_v2, (Address * address, IpcHandle handle, unsigned flags))                          \
  X(cuIpcCloseMemHandle, (Address address))                                                                \
  X(cuMemcpyAsync, (Address to, Address from, size_t bytes, void* stream))                                 \
  X(cuMemsetD8Async, (Address to, unsigned char value, size_t bytes, void* stream))                        \
  X(cuPointerGetAttribute, (void* value, int attribute, Address address))                                  \
  X(cuMemHostRegister_v2, (void* memory, size_t bytes, unsigned flags))                                    \
  X(cuMemHostUnregister, (void* memory))

struct DriverApi {
#define SHMT_DECLARE(symbol, parameters) Result(*symbol) parameters = nullptr;
  SHMT_CUDA_FUNCTIONS(SHMT_DECLARE)
#undef SHMT_DECLARE
};

}  // namespace shmt::cuda
