// Compiles only if driver_api.hpp agrees with the toolkit's cuda.h.
#include <cuda.h>

#include <string_view>
#include <type_traits>

#include "libshm/cuda/driver_api.hpp"

namespace shmt::cuda {

template <typename Ours, typename Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_same_v<Ours, Theirs>) {
    return true;
  } else if constexpr (std::is_same_v<Ours, void*>) {
    return std::is_same_v<Theirs, CUcontext> || std::is_same_v<Theirs, CUstream> ||
           std::is_same_v<Theirs, CUevent>;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    const bool enumeration = std::is_same_v<Ours, int> && std::is_enum_v<Theirs>;
    const bool bytes = std::is_class_v<Ours> && std::is_class_v<Theirs> && std::is_trivially_copyable_v<Ours>;
    return (enumeration || bytes) && sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs);
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool called_alike(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return passed_alike<Result, CUresult>() && (passed_alike<Ours, Theirs>() && ...);
}

// cuda.h renames a function with a macro when a newer version replaces it.
#define EXPANDED(symbol) #symbol
#define COMPARE(symbol, parameters)                             \
  static_assert(std::string_view(#symbol) == EXPANDED(symbol)); \
  static_assert(called_alike(DriverApi().symbol, &::symbol));
SHMT_CUDA_FUNCTIONS(COMPARE)

static_assert(kSuccess == CUDA_SUCCESS);
static_assert(kErrorInvalidValue == CUDA_ERROR_INVALID_VALUE);
static_assert(kErrorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kErrorNotInitialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(kErrorNotReady == CUDA_ERROR_NOT_READY);
static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(kRelaxedCaptureMode == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kPinnedAllocation == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(kDescriptorHandle == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
static_assert(kDeviceLocation == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(kMinimumGranularity == CU_MEM_ALLOC_GRANULARITY_MINIMUM);
static_assert(kReadAccess == CU_MEM_ACCESS_FLAGS_PROT_READ);
static_assert(kReadWriteAccess == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
static_assert(offsetof(Location, ordinal) == offsetof(CUmemLocation, id));
static_assert(offsetof(AllocationProperties, handle_types) ==
              offsetof(CUmemAllocationProp, requestedHandleTypes));
static_assert(offsetof(AllocationProperties, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(AccessRule, access) == offsetof(CUmemAccessDesc, flags));
static_assert(kPointerDeviceOrdinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kLazyPeerAccess == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
static_assert(kRegisterPortable == CU_MEMHOSTREGISTER_PORTABLE);

}  // namespace shmt::cuda

// A cast to a pointer is no constant expression.
int main() {
  return reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD) == shmt::cuda::kPerThreadStream ? 0 : 1;
}
