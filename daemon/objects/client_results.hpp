// Takes the results that clients have computed to the disk, and brings them back.
#pragma once

#include "daemon/disk/disk_cache.hpp"
#include "daemon/objects/sweeper.hpp"

namespace shmt {

class ClientResults {
 public:
  // `disk` is null for a daemon without one.
  ClientResults(Connections& connections, Store& store, Sweeper& sweeper, const Instance& instance,
                Executor& copying, DiskCache* disk)
      : connections_(connections),
        store_(store),
        sweeper_(sweeper),
        instance_(instance),
        copying_(copying),
        disk_(disk) {}

  void save(uint64_t connection, const SaveRequest& request, const Sender& sender);
  void load(uint64_t connection, const LoadRequest& request, const Sender& sender);

 private:
  void read(uint64_t connection, const DiskEntry& entry, const Sender& sender, Turn turn);

  Connections& connections_;
  Store& store_;
  Sweeper& sweeper_;
  const Instance& instance_;
  Executor& copying_;
  DiskCache* disk_;
};

}  // namespace shmt
