// The limits that docs/lifetime.md lists.
#pragma once

#include <cstddef>
#include <cstdint>

#include "libshm/base/units.hpp"

namespace shmt {

inline constexpr size_t kMaxKeyBytes = 1024;
inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxMetaBytes = kMiB;
inline constexpr size_t kMaxMetaDepth = 64;
inline constexpr size_t kMaxNestingBytes = 512 * kKiB;
inline constexpr size_t kMaxReasonBytes = 4 * kKiB;
inline constexpr size_t kMaxRecipeBytes = 64 * kKiB;
inline constexpr size_t kMaxRank = 16;
inline constexpr size_t kMaxTensors = 1024;
inline constexpr uint64_t kMaxObjectBytes = 1024 * kGiB;
inline constexpr size_t kMaxMessageBytes = 2 * kMiB;
inline constexpr uint32_t kMaxObjects = 1 << 20;
inline constexpr uint32_t kMaxLeases = 1 << 16;  // for each client
inline constexpr uint32_t kMaxDevicePools = 64;
inline constexpr size_t kMaxClients = 8192;
inline constexpr size_t kMaxClientsPerProcess = 2048;

}  // namespace shmt
