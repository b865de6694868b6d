// One computation, from its first request until its result is an object.
#pragma once

#include <sys/types.h>

#include <map>

#include "daemon/disk/disk_cache.hpp"
#include "daemon/store/store.hpp"
#include "features/recipe/recipe.hpp"
#include "libshm/wire/messages.hpp"
#include "workers/job.hpp"
#include "workers/result_buffers.hpp"

namespace shmt {

struct Requester {
  uint64_t arrival;
  uint64_t table;  // which stands for the client
  uint64_t ticket;
  bool is_prefetch;
  uint64_t room_deadline_ns;  // 0 is for as long as room is coming
};

struct Task {
  // Only Tasks::move changes it.
  enum class Stage {
    kNew,
    kOnDisk,  // it is being looked for there
    kQueued,  // for a worker
    kRunning,
    kWaitingForRoom,  // its result is in a worker's buffer or on the disk
    kCopying,
    kOver,
  };

  const FeatureKind* kind;
  Recipe recipe;
  ObjectJob job;
  NewObject object;  // its contents come with the result
  Place place;
  Budget budget;
  uid_t owner;
  SharedFd source;
  uint64_t source_bytes = 0;
  bool source_has_no_name = false;  // then its memory stays in use for as long as the task holds it
  // Another requester's source with the same content, in case the first changes before it has been read.
  SharedFd spare_source;
  SourceIdentity spare_identity;

  Stage stage = Stage::kNew;
  // By connection; a prefetch has a number of its own. The task is dropped when there is none.
  std::map<uint64_t, Requester> requesters;
  bool prefetched = false;
  uint64_t job_number = 0;
  SharedFd result;            // the worker's buffer
  uint64_t result_bytes = 0;  // in that
  std::shared_ptr<const FinishedResult> finished;
  DiskEntry on_disk;
  Reservations::Fill fill_from_disk;  // instead of a result

  std::string key_for(const Recipe& wanted) const {
    return wanted.cache_key(job.identity, text("{}:{}", static_cast<int>(place.placement), budget));
  }
  bool is_short() const { return source_bytes <= kind->short_source_bytes; }
};

using TaskPointer = std::shared_ptr<Task>;

}  // namespace shmt
