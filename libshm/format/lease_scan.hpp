// What the lease tables held when they were read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <map>
#include "libshm/format/layout.hpp"
#include "libshm/format/names.hpp"

namespace shmt {

class LeaseScan {
 public:
  struct Held {
    uint64_t value;  // an id or a ticket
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

 private:
  std::vector<Held> held_;
};

struct InstanceLeases {
  LeaseScan scan;
  std::map<uint64_t, LeaseTableHeader> owners;  // by table
  // False if a table could not be read, or new ones kept coming.
  bool is_complete = true;
};

// Every living client's leases, for those who have only the segments' names.
InstanceLeases read_leases(const SegmentNames& names);

}  // namespace shmt
