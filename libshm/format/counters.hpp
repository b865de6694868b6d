// The figures that the daemon publishes in the registry. One table names them for stats() and shm-ls.
#pragma once

#include <array>
#include <cstdint>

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
  kCount,
};

struct CounterInfo {
  const char* name;
  bool only_grows;
  const char* help;
};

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
    {"cache_hits", true, "Audio and video requests that needed no computation of their own"},
    {"cache_misses", true, "Audio and video requests that started a computation"},
    {"failed_jobs", true, "Computations that failed"},
    {"evictions", true, "Objects evicted to make room"},
    {"expirations", true, "Objects that reached the end of their time to live"},
    {"aborts", true, "Drafts and streams whose writer died or gave up"},
    {"prefetched_media_bytes", false, "Memory of the uploads that only unfinished prefetches keep"},
    {"result_bytes", false, "Computed results that are not in their objects yet"},
}};

}  // namespace shmt
