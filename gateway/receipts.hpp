// The receipts of this node's takes, which the other nodes must hear of: see libshm/remote/receipt.hpp.
#pragma once

#include <condition_variable>
#include <set>

#include "gateway/outgoing.hpp"

namespace shmt::gateway {

// Any thread may use it.
class Receipts {
 public:
  Receipts(Gateway& gateway, OutgoingLinks& links) : gateway_(gateway), links_(links) {}

  // It names the original only if there is a receipt for it.
  Confirm confirmation_for(const Original& original);
  // Once the other node has ended the original.
  void remove(const Original& original);
  // For a take that has broken off. It may have left a receipt, or its taker may be about to.
  void confirm_later(const Original& original);

  // Confirms those, and what an earlier gateway has left. It sleeps while there are none.
  [[noreturn]] void keep_confirming();

 private:
  using Keys = std::set<std::string>;

  Keys find_all();
  // Whether nothing more is to be done for the key. It adds a node that fails to `unreachable`.
  bool confirm(const std::string& key, std::set<std::string>& unreachable);

  Gateway& gateway_;
  OutgoingLinks& links_;
  std::mutex mutex_;
  std::condition_variable added_;
  Keys new_keys_;
};

}  // namespace shmt::gateway
