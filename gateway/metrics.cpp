#include "gateway/metrics.hpp"

#include <spdlog/spdlog.h>

#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/counters.hpp"

namespace shmt::gateway {

std::string Figures::render() const {
  const std::pair<CounterInfo, uint64_t> rows[] = {
      {{"gateway_sent_bytes", true, "Bytes of the objects that other nodes have fetched"}, sent_bytes},
      {{"gateway_received_bytes", true, "Bytes of the objects fetched from other nodes"}, received_bytes},
      {{"gateway_sent_transfers", true, "Objects that other nodes have fetched"}, sent_transfers},
      {{"gateway_received_transfers", true, "Objects fetched from other nodes"}, received_transfers},
      {{"gateway_failed_transfers", true,
        "Transfers that failed, in either direction, but not for lack of the key"},
       failed_transfers},
      {{"gateway_refused_peers", true, "Connections that did not prove the secret"}, refused_peers},
      {{"gateway_peers", false, "Links that other nodes have open"}, peers},
      {{"gateway_fetches", false, "Requests of this node's clients that are under way"}, fetches},
  };
  std::string metrics;
  for (const auto& [info, value] : rows) metrics += metric_text(info, value);
  return metrics;
}

Slot::Slot(Figures::Count& used, uint64_t limit, const char* what) : used_(used) {
  if (++used_ <= limit) return;
  --used_;
  fail(SHMT_FULL, "the gateway is at its limit of {} {}", limit, what);
}

void warn(const std::string& trouble) {
  static std::atomic<uint64_t> next_ns = 0;
  if (now_ns() < next_ns) return;
  next_ns = now_ns() + kSecond;
  spdlog::warn("{}", printable(trouble));
}

}  // namespace shmt::gateway
