// What an instance holds, read from its segments. It needs no daemon and takes no lease.
#pragma once

#include <string>
#include <vector>

#include "libshm/format/queue_layout.hpp"
#include "libshm/format/registry_view.hpp"

namespace shmt {

enum class DaemonState { kRunning, kUnresponsive, kDown };
const char* name_of(DaemonState state);

struct Row {
  Snapshot entry;
  std::vector<TensorSpec> tensors;        // none for a queue, or if the record is damaged
  std::vector<LeaseTableHeader> holders;  // one for each lease
  double age;
  std::optional<double> expires_in, evictable_in;
  std::optional<QueueStats> queue;
};

struct Inventory {
  std::string socket;
  DaemonState daemon;
  std::array<uint64_t, kCounters.size()> counters;
  std::vector<Row> rows;

  uint64_t operator[](Counter which) const { return counters[static_cast<size_t>(which)]; }
};

struct Selection {
  bool any = true;
  bool unsealed_too = false;
  std::string prefix;
};

// Throws Unavailable if no daemon has left an instance at the socket.
Inventory take_inventory(const std::string& socket, const Selection& selection);

}  // namespace shmt
