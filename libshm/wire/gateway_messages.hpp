// What a client says to its node's gateway, and gateways to each other. docs/format.md has the order.
#pragma once

#include <string>
#include <vector>

#include "libshm/format/tensor_spec.hpp"

namespace shmt::gateway {

enum class Op : uint16_t {
  kAlive = 1,
  kFailure = 2,
  kFetch = 3,
  kFound = 4,
  kReceive = 5,
  kWhole = 6,
  kCommit = 7,
  kVerdict = 8,
  kMetrics = 9,
  kHello = 10,
  kBytes = 11,
  kEndpoint = 12,
  kSettle = 13,
  kConfirm = 14,
  kConfirmed = 15,
};

template <Op kCode>
struct Signal {
  static constexpr Op kOp = kCode;

  static void fields(auto&, auto&) {}
};

// Sent now and then by whoever keeps the other waiting.
using Alive = Signal<Op::kAlive>;

// In place of any answer. It ends the transfer.
struct Failure {
  static constexpr Op kOp = Op::kFailure;

  uint16_t status = 0;
  std::string text;

  static void fields(auto& self, auto& codec) { codec(self.status, self.text); }
};

struct Fetch {
  static constexpr Op kOp = Op::kFetch;

  std::string node;
  std::string key;
  uint64_t wait_ns = 0;
  bool is_take = false;
  uint64_t taker = 0;  // the instance of the client's daemon

  static void fields(auto& self, auto& codec) {
    codec(self.node, self.key, self.wait_ns, self.is_take, self.taker);
  }
};

// An object of the other node.
struct Original {
  uint64_t instance = 0;
  uint64_t id = 0;

  static void fields(auto& self, auto& codec) { codec(self.instance, self.id); }
};

// An object of up to kMaxInlineBytes is in `content`, laid out as in the pool.
struct Found {
  static constexpr Op kOp = Op::kFound;

  Original original;
  std::vector<TensorSpec> tensors;
  std::string meta;
  std::string nesting;
  std::string content;

  static void fields(auto& self, auto& codec) {
    codec(self.original, self.tensors, self.meta, self.nesting, self.content);
  }
};

// There is room for a larger one: the client's draft.
struct Receive {
  static constexpr Op kOp = Op::kReceive;

  uint64_t instance = 0;
  uint64_t id = 0;

  static void fields(auto& self, auto& codec) { codec(self.instance, self.id); }
};

// Over TLS: the tensors' bytes follow, with nothing between them.
using Bytes = Signal<Op::kBytes>;
// Every byte was sent under the lease; or has arrived.
using Whole = Signal<Op::kWhole>;
// The taker has its copy, so the original may be claimed for its node.
using Commit = Signal<Op::kCommit>;

struct Verdict {
  static constexpr Op kOp = Op::kVerdict;

  bool has_won = false;

  static void fields(auto& self, auto& codec) { codec(self.has_won); }
};

// The taker has delivered its copy, or has found that another on its node came first. As the answer: the
// other node has heard of it.
using Settle = Signal<Op::kSettle>;

// The taker's node has a receipt for the original, which may be ended. With no original, it only ends a
// transfer.
struct Confirm {
  static constexpr Op kOp = Op::kConfirm;

  Original original;
  uint64_t taker = 0;

  static void fields(auto& self, auto& codec) { codec(self.original, self.taker); }
};

struct Confirmed {
  static constexpr Op kOp = Op::kConfirmed;

  bool has_ended = false;  // if not, the original is of another instance

  static void fields(auto& self, auto& codec) { codec(self.has_ended); }
};

struct Metrics {
  static constexpr Op kOp = Op::kMetrics;

  std::string text;  // empty in the question, and in Prometheus's format in the answer

  static void fields(auto& self, auto& codec) { codec(self.text); }
};

// Each gateway's first message on a link.
struct Hello {
  static constexpr Op kOp = Op::kHello;

  bool offers_ucx = false;

  static void fields(auto& self, auto& codec) { codec(self.offers_ucx); }
};

struct Endpoint {
  static constexpr Op kOp = Op::kEndpoint;

  std::string address;     // of a UCX worker
  uint64_t first_tag = 0;  // of what is sent to it

  static void fields(auto& self, auto& codec) { codec(self.address, self.first_tag); }
};

}  // namespace shmt::gateway
