#pragma once

#include <sys/types.h>

#include <cstdint>

namespace shmt {

// Who a request is from.
struct Sender {
  uid_t uid = 0;
  uint64_t table = 0;
  uint64_t ticket = 0;
  bool repeated = false;
};

}  // namespace shmt
