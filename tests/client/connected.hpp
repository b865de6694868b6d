#pragma once

#include <doctest/doctest.h>

#include "tests/support/pattern.hpp"
#include "tests/support/test_daemon.hpp"

namespace shmt {

inline constexpr size_t kMiBWords = (size_t{1} << 20) / sizeof(int64_t);

struct Connected {
  uint64_t stat(const std::string& name) const { return client.stats().at(name); }

  // Whatever memory is free gets other bytes.
  void overwrite_free_memory() const {
    const size_t words = (stat("capacity_bytes") - stat("reserved_bytes")) / sizeof(int64_t);
    for (size_t left = words; left >= kMiBWords; left -= kMiBWords) {
      put_pattern(client, "filler/" + std::to_string(left), 999, kMiBWords);
    }
    for (const std::string& key : client.list("filler/")) client.remove(key);
  }

  TestDaemon daemon{"8M"};
  shmtensor::Client client = daemon.client();
};

// Lets one process wait for another.
class Gate {
 public:
  Gate() { REQUIRE(pipe(ends_.data()) == 0); }
  ~Gate() {
    for (const int end : ends_) close(end);
  }
  bool open() const { return write(ends_[1], "", 1) == 1; }
  bool pass() const {
    char byte = 0;
    return read(ends_[0], &byte, 1) == 1;
  }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace shmt
