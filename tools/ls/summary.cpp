#include "tools/ls/summary.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/remote/fetch.hpp"

namespace shmt {
namespace {

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

// None on a node that has no gateway. One that was killed has left its socket.
std::string gateway_metrics(const std::string& socket) {
  if (access(gateway_socket_path(socket).c_str(), F_OK) != 0) return "";
  const CounterInfo up{"gateway_up", false, "Whether the gateway answers"};
  try {
    return Fetcher(socket, kSecond).metrics() + metric_text(up, 1);
  } catch (const Error&) {
    return metric_text(up, 0);
  }
}

}  // namespace

std::string render_summary(const Inventory& inventory) {
  using enum Counter;
  const uint64_t capacity = inventory[kCapacityBytes];
  const auto share = [&](const char* label, uint64_t bytes, const std::string& detail) {
    return text("  {:<8}{:>10} {:>4.0f}%  {}\n", label, human_bytes(bytes), percent(bytes, capacity), detail);
  };
  std::string summary = text("daemon    {} at {}\n", name_of(inventory.daemon), printable(inventory.socket));
  summary += text("capacity  {:>10}\n", human_bytes(capacity));
  summary +=
      share("sealed", inventory[kSealedBytes],
            text("{} objects; {} evictable", inventory[kObjects], human_bytes(inventory[kEvictableBytes])));
  if (inventory[kIdleBytes] > 0)
    summary += share("  idle", inventory[kIdleBytes], "no ttl, and not read for ten minutes");
  summary += share("drafts", inventory[kDraftBytes], text("{} drafts and open streams", inventory[kDrafts]));
  summary +=
      share("ended", inventory[kEndedBytes], text("{} still leased (see --all)", inventory[kEndedObjects]));
  summary += share("free", capacity - std::min(capacity, inventory[kReservedBytes]),
                   text("{} requests wait for memory", inventory[kSpaceWaiters]));
  if (inventory[kCudaCapacityBytes] > 0) {
    summary += text("cuda      {} of {} in use\n", human_bytes(inventory[kCudaReservedBytes]),
                    human_bytes(inventory[kCudaCapacityBytes]));
  }
  const uint64_t requests = inventory[kCacheHits] + inventory[kCacheMisses];
  summary += text("cache     {:.0f}% hits in {} requests; {} evictions\n",
                  percent(inventory[kCacheHits], requests), requests, inventory[kEvictions]);
  if (inventory[kDiskBytes] + inventory[kDiskHits] + inventory[kDiskErrors] > 0) {
    summary += text("disk      about {}; {} hits, {} errors\n", human_bytes(inventory[kDiskBytes]),
                    inventory[kDiskHits], inventory[kDiskErrors]);
  }
  summary += text("queue     {} running, {} waiting; {} failed\n", inventory[kJobsRunning],
                  inventory[kJobsQueued], inventory[kFailedJobs]);
  return summary + text("clients   {}\n", inventory[kClients]);
}

std::string render_metrics(const Inventory& inventory) {
  std::string metrics = metric_text({"up", false, "Whether the daemon answers"},
                                    inventory.daemon == DaemonState::kRunning ? 1 : 0);
  for (size_t i = 0; i < kCounters.size(); ++i) metrics += metric_text(kCounters[i], inventory.counters[i]);
  return metrics + gateway_metrics(inventory.socket);
}

}  // namespace shmt
