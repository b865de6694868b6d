// Starts a holder for each device pool, and tells the store of its pool and of its death.
#pragma once

#include <list>
#include <optional>

#include "daemon/loop/event_loop.hpp"
#include "daemon/store/store.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/worker_process.hpp"

namespace shmt {

struct DevicePoolSetting {
  std::string device;  // an ordinal, or a UUID or the start of one
  uint64_t bytes;
  bool is_shared_by_fd;
};

class DevicePools {
 public:
  // They start side by side, while the daemon serves. A pool that cannot be had is logged and left out.
  DevicePools(EventLoop& loop, Store& store, const Instance& instance,
              const std::vector<DevicePoolSetting>& settings);

  // Before the loop runs: blocks until every pool is there. Throws if one cannot be had.
  void require_all();

  bool any_starting() const;
  bool is_starting(uint8_t row) const;

  // Gets the pool's epoch, or 0; and its descriptor, if it has one.
  using Found = std::function<void(uint64_t epoch, std::span<const int> fds)>;
  // Calls `found` once the device with this UUID has a pool, or no pool is starting; perhaps at once.
  void find(std::string uuid, Found found);

 private:
  struct Holder {
    enum class Stage { kStarting, kHolding, kFailed };

    explicit Holder(const std::vector<std::string>& command) : process(command) {}

    WorkerProcess process;
    std::optional<ReadWatch> watch;
    Stage stage = Stage::kStarting;
    uint8_t row = 0;
    std::string device;
    DevicePool pool{};
    UniqueFd fd;
  };

  void start(uint8_t row, const DevicePoolSetting& setting);
  void read(Holder& holder);
  void take_pool(Holder& holder, FrameReader& frame);
  void give_up(Holder& holder, const std::string& reason);
  void note_failure(const std::string& device, const std::string& reason);
  void time_out();
  const Holder* holder_of(std::string_view uuid) const;
  void answer();

  EventLoop& loop_;
  Store& store_;
  const Instance& instance_;
  std::list<Holder> holders_;
  std::list<std::pair<std::string, Found>> questions_;
  Timer timer_{loop_, [this] { time_out(); }};
  uint64_t deadline_ns_;
  std::string first_failure_;
};

}  // namespace shmt
