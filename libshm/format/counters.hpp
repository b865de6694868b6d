// The figures that the daemon publishes in the registry. One table names them for stats() and shm-ls.
#pragma once

#include <array>
#include <cstdint>

#include "libshm/base/error.hpp"

namespace shmt {

// The numbers are places in the registry: add at the end.
enum class Counter : uint32_t {
  kCapacityBytes,
  kReservedBytes,
  kDraftBytes,
  kSealedBytes,
  kEndedBytes,
  kEvictableBytes,
  kCommittedBytes,
  kCudaCapacityBytes,
  kCudaReservedBytes,
  kObjects,
  kDrafts,
  kEndedObjects,
  kClients,
  kSpaceWaiters,
  kJobsQueued,
  kJobsRunning,
  kCacheHits,
  kCacheMisses,
  kFailedJobs,
  kEvictions,
  kExpirations,
  kAborts,
  kPrefetchedMediaBytes,
  kResultBytes,
  kDiskHits,
  kDiskBytes,
  kDiskErrors,
  kIdleBytes,
  kCount,
};

struct CounterInfo {
  const char* name;
  bool only_grows;
  const char* help;
};

// In Prometheus's format.
inline std::string metric_text(const CounterInfo& info, uint64_t value) {
  return text("# HELP shmtensor_{0}{1} {2}.\n# TYPE shmtensor_{0}{1} {3}\nshmtensor_{0}{1} {4}\n", info.name,
              info.only_grows ? "_total" : "", info.help, info.only_grows ? "counter" : "gauge", value);
}

inline constexpr std::array<CounterInfo, static_cast<size_t>(Counter::kCount)> kCounters{{
    {"capacity_bytes", false, "Budget for host memory"},
    {"reserved_bytes", false, "Host memory given to objects: drafts, sealed and ended together"},
    {"draft_bytes", false, "Host memory of drafts and open streams"},
    {"sealed_bytes", false, "Host memory of sealed objects"},
    {"ended_bytes", false, "Host memory of objects that have ended and are still leased"},
    {"evictable_bytes", false, "Host memory of sealed objects that may be evicted"},
    {"committed_bytes", false, "Host memory taken from the system, with the free pages kept for reuse"},
    {"cuda_capacity_bytes", false, "Size of the device pools"},
    {"cuda_reserved_bytes", false, "Device memory given to objects"},
    {"objects", false, "Sealed objects"},
    {"drafts", false, "Drafts and open streams"},
    {"ended_objects", false, "Objects that have ended and are still leased"},
    {"clients", false, "Lease tables: one for each client"},
    {"space_waiters", false, "Requests that wait for memory"},
    {"jobs_queued", false, "Computations that wait for a worker"},
    {"jobs_running", false, "Computations in progress"},
    {"cache_hits", true, "Media requests that needed no computation of their own"},
    {"cache_misses", true, "Media requests that started a computation"},
    {"failed_jobs", true, "Computations that failed"},
    {"evictions", true, "Objects evicted to make room"},
    {"expirations", true, "Objects that reached the end of their time to live"},
    {"aborts", true, "Drafts and streams whose writer died or gave up"},
    {"prefetched_media_bytes", false, "Memory of the uploads that only unfinished prefetches keep"},
    {"result_bytes", false, "Computed results that are not in their objects yet"},
    {"disk_hits", true, "Results that were read from the disk"},
    {"disk_bytes", false, "Size of the folder on the disk, estimated from a part of it"},
    {"disk_errors", true, "Results that the disk could not give or take"},
    {"idle_bytes", false,
     "Host memory of objects that were given no ttl and have not been read for ten minutes"},
}};

}  // namespace shmt
