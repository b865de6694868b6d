// shmtensord: starts, serves and stops.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <csignal>

#include "daemon/devices/device_holder.hpp"
#include "daemon/loop/thread_executor.hpp"
#include "daemon/registry/memory_check.hpp"
#include "daemon/server/exit_watch.hpp"
#include "daemon/server/on_demand.hpp"
#include "daemon/server/service.hpp"
#include "daemon/server/settings.hpp"
#include "daemon/sockets/socket_claim.hpp"
#include "libshm/base/scope_exit.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// Each may be stuck in one client's file system, so there are enough to outlast many such files.
constexpr size_t kFileThreads = 256;
constexpr size_t kCopyThreads = 64;
constexpr uint64_t kAmpleCapacity = 256 * kMiB;  // the frames of a short video, or the pixels of some photos

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == text("{}:{}", status.st_dev, status.st_ino);
}

// The journal adds its own time and name, and keeps the level as a priority.
void start_logging(const std::string& level) {
  spdlog::set_default_logger(stderr_is_journal() ? spdlog::systemd_logger_st("shmtensord")
                                                 : spdlog::stderr_color_st("shmtensord"));
  spdlog::set_pattern("%T %n %^%l%$: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

// Runs `open`, and if it refuses what an earlier daemon left, says how to go on.
auto adopting(const std::string& socket, bool anything_left, const auto& open) {
  try {
    return open();
  } catch (const Error& error) {
    if (!anything_left || error.status() == SHMT_ALREADY_EXISTS) throw;
    fail(error.status(), "cannot adopt the objects at {}: {}. Nothing was deleted; --purge deletes them",
         quote(socket), error.what());
  }
}

class Daemon {
 public:
  // `detachment` is null unless it runs on demand.
  Daemon(const Settings& settings, UniqueFd activated, Detachment* detachment)
      : settings_(settings), activated_(std::move(activated)), detachment_(detachment) {}

  void run() {
    if (const size_t purged = Instance::purge_abandoned(settings_.socket); purged > 0)
      spdlog::info("deleted the objects of {} ephemeral daemons that had been killed", purged);
    const uint64_t held = Instance::bytes_held(settings_.socket);
    capacity_ = settings_.capacity ? *settings_.capacity : default_capacity(held);
    check_memory_for(capacity_, held);
    Instance instance =
        adopting(settings_.socket, held > 0, [&] { return Instance(settings_.socket, settings_.group); });
    // Until it serves, an instance that was made just now holds nothing worth keeping.
    purge_at_exit_ = !instance.adopted();
    ThreadExecutor backing(loop_, 1);
    const ScopeExit drain([&] { backing.drain(); });
    Store store = adopting(settings_.socket, held > 0,
                           [&] { return Store(instance, capacity_, backing, now_ns, settings_.eviction); });
    if (settings_.ephemeral) instance.mark_ephemeral();
    serve(instance, store);
  }

  void clean_up() const {
    if (!purge_at_exit_) return;
    Instance::purge(settings_.socket);
    claim_.unlink_registry();
  }

 private:
  uint64_t default_capacity(uint64_t held) const {
    if (detachment_ == nullptr) return kGiB;
    const uint64_t capacity = share_of_free_memory(held);
    if (capacity < kAmpleCapacity) {
      spdlog::warn(
          "shmtensor has room for only {}, a quarter of what is free. It is faster with {} or more in "
          "/dev/shm "
          "(Docker's --shm-size), or with a daemon of your own (shmtensord --capacity)",
          human_bytes(capacity), human_bytes(4 * kAmpleCapacity));
    }
    return capacity;
  }

  void serve(const Instance& instance, Store& store) {
    ThreadExecutor copying(loop_, kCopyThreads);
    // This runs after the pools' holders have gone, which ends any upload.
    const ScopeExit drain([&] { copying.drain(); });
    std::optional<DiskCache> disk;
    if (!settings_.disk.path.empty()) disk.emplace(loop_, store.registry(), settings_.disk);
    DevicePools pools(loop_, store, instance, settings_.device_pools);
    if (settings_.requires_device_pools) pools.require_all();
    // Never destroyed: a thread that is stuck in a client's file system may come back to it.
    static auto* const hashing = new ThreadExecutor(loop_, kFileThreads);
    static auto* const closing = new ThreadExecutor(loop_, kFileThreads);
    Service service(loop_, {*hashing, *closing, copying, disk ? &*disk : nullptr}, store, instance, pools,
                    settings_.workers,
                    settings_.prefault_bytes.value_or(std::min(capacity_ / 2, 512 * kMiB)));

    std::optional<ExitWatch> companion;
    if (settings_.stop_with != 0) companion.emplace(loop_, settings_.stop_with, [&] { loop_.stop(); });

    claim_.link_registry(instance.names().registry());
    service.connections().listen(activated_ ? std::move(activated_) : claim_.listen(settings_.group));
    purge_at_exit_ = settings_.ephemeral;
    std::optional<IdleWatch> unused;
    if (detachment_ != nullptr) {
      unused.emplace(loop_, store, service, settings_.on_demand_linger_ns.value_or(0), [&] { loop_.stop(); });
      detachment_->ready();
    }
    try {
      service.features().warm_up();
    } catch (const Error& error) {
      spdlog::warn("media requests will fail: {}", error.what());
    }

    const Registry& registry = store.registry();
    const auto held = [&] {
      return text("{} objects in {} of {}", registry.counter(Counter::kObjects).load(),
                  human_bytes(registry.counter(Counter::kReservedBytes)), human_bytes(capacity_));
    };
    spdlog::info("version {} serves {}, with {}", SHMT_VERSION, quote(settings_.socket), held());
    loop_.serve_watchdog();
    sd_notify(0, "READY=1");
    loop_.run();
    sd_notify(0, "STOPPING=1");
    if (detachment_ != nullptr && !store.holds_kept_objects()) purge_at_exit_ = true;
    spdlog::info("stopping, and {} {}", purge_at_exit_ ? "deleting" : "keeping", held());
  }

  const Settings& settings_;
  UniqueFd activated_;
  Detachment* detachment_;
  uint64_t capacity_ = 0;
  EventLoop loop_;
  SignalWatch terminate_{loop_, SIGTERM, [this] { loop_.stop(); }};
  SignalWatch interrupt_{loop_, SIGINT, [this] { loop_.stop(); }};
  SignalWatch hangup_{loop_, SIGHUP, [this] { loop_.stop(); }};
  SocketClaim claim_{settings_.socket};
  bool purge_at_exit_ = false;
};

void purge(const std::string& socket) {
  const SocketClaim claim(socket);
  spdlog::info("{} at {}", Instance::purge(socket) ? "deleted the objects" : "this user has no objects",
               quote(socket));
  claim.unlink_registry();
  try {
    claim.remove_stale_socket();
  } catch (const Error&) {
    // It is systemd's, or not a socket: not ours to remove.
  }
}

void run(Settings& settings) {
  ActivatedSocket activated = activated_socket();
  settings.socket =
      activated.fd ? activated.path : configured_socket_path(settings.socket).value_or(default_socket_path());
  if (settings.purge) return purge(settings.socket);

  std::signal(SIGPIPE, SIG_IGN);  // the log's reader may go first
  allow_many_files();
  std::optional<Detachment> detachment;
  if (settings.on_demand_linger_ns) {
    if (activated.fd) fail(SHMT_INVALID_ARGUMENT, "--on-demand is not for a socket that systemd passes");
    detachment.emplace();
  }
  Daemon daemon(settings, std::move(activated.fd), detachment ? &*detachment : nullptr);
  try {
    daemon.run();
  } catch (...) {
    daemon.clean_up();
    throw;
  }
  daemon.clean_up();
}

}  // namespace
}  // namespace shmt

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == shmt::kHoldPoolArgument) return shmt::hold_device_pool({argv + 2, argv + argc});
  shmt::Settings settings = shmt::parse_settings(argc, argv);
  shmt::start_logging(settings.log_level);
  try {
    shmt::run(settings);
    return 0;
  } catch (const std::exception& error) {
    spdlog::critical("{}", shmt::printable(error.what()));
    return 1;
  }
}
