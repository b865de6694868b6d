// What a gateway counts, and how it tells of trouble. Any thread may use these.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace shmt::gateway {

struct Figures {
  using Count = std::atomic<uint64_t>;

  Count sent_bytes, received_bytes;
  Count sent_transfers, received_transfers;
  Count failed_transfers;
  Count refused_peers;
  Count peers, fetches, clients;  // at present

  // In Prometheus's format.
  std::string render() const;
};

// One of a limited number, for as long as it lives.
class Slot {
 public:
  // Throws Full. `what` is their plural.
  Slot(Figures::Count& used, uint64_t limit, const char* what);
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { --used_; }

 private:
  Figures::Count& used_;
};

// At most one a second, since strangers can cause them.
void warn(const std::string& trouble);

}  // namespace shmt::gateway
