// The requests that a client sends, and the one kind of reply. Each is safe to repeat with the same ticket.
#pragma once

#include <string>
#include <vector>

#include "libshm/format/layout.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

enum class Op : uint16_t {
  kAttach = 1,
  kReserve = 2,
  kPublish = 3,
  kEnd = 4,
  kTouch = 5,
  kCompute = 6,
  kSweep = 7,
  kTake = 8,
  kFail = 9,
  kDevicePool = 10,
  kInlinePut = 11,
  kGrantPut = 12,
  kEndStream = 13,
  kClaim = 14,
  kKeepDaemon = 15,
  kTie = 16,
  kSave = 17,
  kLoad = 18,
};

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

// What a publish may do with its key. daemon/store/key_rules.cpp applies it.
enum class KeyRule : uint8_t {
  kMustBeFree,
  kMayReplace,  // what is published under the key, unless that is a queue
  kDaemons,     // the same for the keys that start with @, which only the daemon writes
  kPrivate,     // nobody finds the object, and it lasts while its writer holds it: a copy from another node
  kReceipt,     // the same for a take. Of the drafts of a key one is published, and it leaves a receipt.
};

// What an object and a queue's message have in common.
struct Contents {
  std::vector<TensorSpec> tensors;
  std::string meta;
  std::string nesting;

  static void fields(auto& self, auto& codec) { codec(self.tensors, self.meta, self.nesting); }
};

struct NewObject {
  std::string key;
  KeyRule rule = KeyRule::kMustBeFree;
  Kind kind = Kind::kTensors;
  Contents contents;
  uint64_t ttl_ns = 0;  // from the seal; 0 is none
  bool evictable = false;
  bool follows_writer = false;  // in place of a time, it stays while the process with the next number lives
  uint64_t writer = 0;

  static void fields(auto& self, auto& codec) {
    codec(self.key, self.rule, self.kind, self.contents, self.ttl_ns, self.evictable, self.follows_writer,
          self.writer);
  }
};

struct Place {
  Placement placement = Placement::kPool;
  uint8_t device = 0;  // a row of the registry's device table

  static void fields(auto& self, auto& codec) { codec(self.placement, self.device); }
};

// Makes a draft, which claims its key. The reply has its id, and comes once its memory can be written.
struct ReserveRequest {
  static constexpr Op kOp = Op::kReserve;
  NewObject object;
  Place place;
  uint64_t wait_ns = 0;  // for room

  static void fields(auto& self, auto& codec) { codec(self.object, self.place, self.wait_ns); }
};

// Seals a draft, or opens it if it is a stream.
struct PublishRequest {
  static constexpr Op kOp = Op::kPublish;
  uint64_t id = 0;
  KeyRule rule = KeyRule::kMustBeFree;
  uint64_t next_grant_bytes = 0;

  static void fields(auto& self, auto& codec) { codec(self.id, self.rule, self.next_grant_bytes); }
};

// Both steps at once, for an object in the pool that is small enough to travel in the request.
struct InlinePutRequest {
  static constexpr Op kOp = Op::kInlinePut;
  NewObject object;
  uint64_t wait_ns = 0;  // for room
  std::string bytes;     // laid out as in the pool

  static void fields(auto& self, auto& codec) { codec(self.object, self.wait_ns, self.bytes); }
};
inline constexpr size_t kMaxInlineBytes = 24 * kKiB;

// Both steps at once, for an object that the sender has written into a grant. NotFound if that has gone.
struct GrantPutRequest {
  static constexpr Op kOp = Op::kGrantPut;
  NewObject object;
  uint64_t grant = 0;
  uint64_t next_grant_bytes = 0;

  static void fields(auto& self, auto& codec) { codec(self.object, self.grant, self.next_grant_bytes); }
};

// Seals an open stream, whose writer has marked its end in the control block.
struct EndStreamRequest {
  static constexpr Op kOp = Op::kEndStream;
  uint64_t id = 0;

  static void fields(auto& self, auto& codec) { codec(self.id); }
};

// Remove, take and abort. NotFound tells a taker that it lost.
struct EndRequest {
  static constexpr Op kOp = Op::kEnd;

  uint64_t id = 0;
  bool even_if_claimed = false;

  static void fields(auto& self, auto& codec) { codec(self.id, self.even_if_claimed); }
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

// Hides a sealed object from all but one node's takes; or ends it, once that node has delivered it. NotFound
// if it has ended, or is not that node's.
struct ClaimRequest {
  static constexpr Op kOp = Op::kClaim;
  uint64_t id = 0;
  uint64_t node = 0;  // its instance
  bool is_delivered = false;

  static void fields(auto& self, auto& codec) { codec(self.id, self.node, self.is_delivered); }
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

// Makes a sealed object end soon after the process with this writer's number, and not before.
struct TieRequest {
  static constexpr Op kOp = Op::kTie;

  uint64_t id = 0;
  uint64_t writer = 0;

  static void fields(auto& self, auto& codec) { codec(self.id, self.writer); }
};

// Comes with the media's descriptor. The reply has the object's key. With a digest and no descriptor it only
// looks for a result, and the reply is empty if there is none.
struct ComputeRequest {
  static constexpr Op kOp = Op::kCompute;

  std::string kind;
  std::string recipe;
  Place place;
  bool prefetch = false;
  bool keep = false;
  uint64_t room_wait_ns = 0;  // until when the result may wait for memory; 0 is for as long as room is coming
  std::string digest;         // the source's BLAKE3, or empty

  static void fields(auto& self, auto& codec) {
    codec(self.kind, self.recipe, self.place, self.prefetch, self.keep, self.room_wait_ns, self.digest);
  }
};

// Keeps a sealed object on the disk, if the daemon has one. The reply comes once the object may go.
struct SaveRequest {
  static constexpr Op kOp = Op::kSave;
  uint64_t id = 0;

  static void fields(auto& self, auto& codec) { codec(self.id); }
};

// Publishes what was saved under the key, if it is on the disk and there is room. The sender then looks.
struct LoadRequest {
  static constexpr Op kOp = Op::kLoad;
  std::string key;

  static void fields(auto& self, auto& codec) { codec(self.key); }
};

// Has the daemon notice every release and death so far, so that the counters are current.
struct SweepRequest {
  static constexpr Op kOp = Op::kSweep;

  static void fields(auto&, auto&) {}
};

// Comes with a descriptor of /proc/PID/stat. An on-demand daemon stays while that process lives.
struct KeepDaemonRequest {
  static constexpr Op kOp = Op::kKeepDaemon;

  static void fields(auto&, auto&) {}
};

// Waits while a device pool that could be this one is starting. The reply has its epoch, or 0 if there is
// none; and a descriptor of it, if it is shared that way.
struct DevicePoolRequest {
  static constexpr Op kOp = Op::kDevicePool;

  std::string uuid;  // 16 bytes

  static void fields(auto& self, auto& codec) { codec(self.uuid); }
};

}  // namespace shmt
