// What the lease tables held when they were read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "libshm/format/layout.hpp"

namespace shmt {

class LeaseScan {
 public:
  struct Held {
    uint64_t value;  // an id or a token
    uint64_t table;
    auto operator<=>(const Held&) const = default;
  };

  // Tables must be added by rising number. A parent copies its leases into its child's later table before it
  // may release them, so in that order a lease that is missed in the one is seen in the other.
  // The table is read, not mapped: its owner can truncate it.
  LeaseTableHeader add_table(uint64_t number, int fd);
  void add(uint64_t value, uint64_t table) { held_.push_back({value, table}); }
  // Call after the last addition.
  void sort();

  std::span<const Held> all() const { return held_; }
  std::span<const Held> holders(uint64_t value) const;
  bool holds(uint64_t value) const { return !holders(value).empty(); }
  bool holds(uint64_t value, uint64_t table) const;
  // Whether anybody holds the object: by its id, or as its writer.
  bool holds_object(uint64_t id, uint64_t writer_token) const {
    return holds(id) || holds(writer_token) || holds(withdrawn(writer_token));
  }

 private:
  std::vector<Held> held_;
};

}  // namespace shmt
