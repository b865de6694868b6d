// The limits that docs/lifetime.md lists.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmt {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

inline constexpr size_t kMaxKeyBytes = 1024;
inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxMetaBytes = kMiB;
inline constexpr size_t kMaxMetaDepth = 64;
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

constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace shmt
