// The requests that a client sends, and the one kind of reply. Each is safe to repeat with the same ticket.
#pragma once

#include <string>
#include <vector>

#include "libshm/format/layout.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

enum class Op : uint16_t {
  kAttach = 1,
  kCreate = 2,
  kSeal = 3,
  kEnd = 4,
  kTouch = 5,
  kCompute = 6,
  kSweep = 7,
  kTake = 8,
  kFail = 9,
  kDevicePool = 10,
};

// A code that only a newer release knows counts as Unsupported.
constexpr shmt_status status_from_wire(uint16_t code) {
  return code <= SHMT_INTERRUPTED ? static_cast<shmt_status>(code) : SHMT_UNSUPPORTED;
}

struct Reply {
  uint64_t id = 0;
  std::string text;    // the error, unless the request says otherwise
  uint64_t grant = 0;  // the id of one, if it was asked for and there is room

  static void fields(auto& self, auto& codec) { codec(self.id, self.text, self.grant); }
};

// Asks for a lease table. The reply has its number, the instance's segment prefix, and two descriptors of it:
// one to map, and one that holds its lock.
struct AttachRequest {
  static constexpr Op kOp = Op::kAttach;
  uint32_t slots = 0;  // that the client is about to use, which the daemon can back even if /dev/shm is full

  static void fields(auto& self, auto& codec) { codec(self.slots); }
};

// The reply has the draft's id.
struct CreateRequest {
  static constexpr Op kOp = Op::kCreate;

  std::string key;
  std::vector<TensorSpec> tensors;
  std::string meta;
  Kind kind = Kind::kTensors;
  Placement placement = Placement::kPool;
  uint8_t device = 0;  // a row of the registry's device table
  bool evictable = false;
  uint64_t ttl_ns = 0;
  uint64_t wait_ns = 0;  // for space
  uint64_t unused = 0;
  std::string content;  // if not empty, the whole object: the daemon writes and seals it
  std::string nesting;
  bool overwrite = false;
  uint64_t grant = 0;  // if not 0, the whole object lies in this grant: the daemon seals it
  uint64_t next_grant_bytes = 0;
  bool is_fetched = false;  // see kFetchedPrefix

  bool is_extended() const { return !nesting.empty() || overwrite || grant != 0 || is_fetched; }
  bool is_whole() const { return !content.empty() || grant != 0; }

  static void fields(auto& self, auto& codec) {
    codec(self.key, self.tensors, self.meta, self.kind, self.placement, self.device, self.evictable,
          self.ttl_ns, self.wait_ns, self.unused, self.content, self.nesting, self.overwrite, self.grant,
          self.next_grant_bytes, self.is_fetched);
  }
};
inline constexpr size_t kMaxContentBytes = 24 * kKiB;

// Moves a draft on: to sealed, or for a stream to open. With `ended`, moves an open stream on to sealed.
struct SealRequest {
  static constexpr Op kOp = Op::kSeal;

  uint64_t id = 0;
  std::string meta;  // if not empty, replaces the draft's
  bool ended = false;
  uint64_t next_grant_bytes = 0;

  static void fields(auto& self, auto& codec) {
    codec(self.id, self.meta, self.ended, self.next_grant_bytes);
  }
};

// Remove, take and abort. NotFound tells a taker that it lost.
struct EndRequest {
  static constexpr Op kOp = Op::kEnd;

  uint64_t id = 0;

  static void fields(auto& self, auto& codec) { codec(self.id); }
};

// Ends the key's object for the sender as soon as it is sealed. The reply has its id, and the ticket then
// keeps its memory. After NotFound or Timeout the sender looks for itself.
struct TakeRequest {
  static constexpr Op kOp = Op::kTake;
  std::string key;
  uint64_t wait_ns = 0;
  uint64_t aborts_seen = 0;  // the registry's count when the sender began to wait

  static void fields(auto& self, auto& codec) { codec(self.key, self.wait_ns, self.aborts_seen); }
};

struct FailRequest {
  static constexpr Op kOp = Op::kFail;
  std::string key;
  std::string reason;
  uint64_t ttl_ns = 0;

  static void fields(auto& self, auto& codec) { codec(self.key, self.reason, self.ttl_ns); }
};

struct TouchRequest {
  static constexpr Op kOp = Op::kTouch;

  uint64_t id = 0;
  uint64_t ttl_ns = 0;

  static void fields(auto& self, auto& codec) { codec(self.id, self.ttl_ns); }
};

// Comes with the media's descriptor. The reply has the object's key.
struct ComputeRequest {
  static constexpr Op kOp = Op::kCompute;

  std::string kind;
  std::string recipe;
  Placement placement = Placement::kPool;
  uint8_t device = 0;
  bool prefetch = false;
  bool keep = false;
  uint64_t room_wait_ns = 0;  // until when the result may wait for memory; 0 is for as long as room is coming

  static void fields(auto& self, auto& codec) {
    codec(self.kind, self.recipe, self.placement, self.device, self.prefetch, self.keep, self.room_wait_ns);
  }
};

// Has the daemon notice every release and death so far, so that the counters are current.
struct SweepRequest {
  static constexpr Op kOp = Op::kSweep;

  // The first release's clients send it without this, to wait for the device pools that are starting.
  bool is_for_counters = false;

  static void fields(auto& self, auto& codec) { codec(self.is_for_counters); }
};

// Waits while a device pool that could be this one is starting. The reply has its epoch, or 0 if there is
// none; and a descriptor of it, if it is shared that way.
struct DevicePoolRequest {
  static constexpr Op kOp = Op::kDevicePool;

  std::string uuid;  // 16 bytes

  static void fields(auto& self, auto& codec) { codec(self.uuid); }
};

}  // namespace shmt
