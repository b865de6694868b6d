#include "daemon/server/settings.hpp"

#include <grp.h>

#include "libshm/base/command_line.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr const char* kFooter = R"(Sizes take K, M, G or T, as powers of 1024.

Example:
  shmtensord --socket /tmp/demo/tensors.sock --capacity 4G --ephemeral

Exit status: 0 after SIGTERM, SIGINT or a purge; 1 on an error;
2 for a wrong command line.)";

constexpr uint64_t kMaxSize = 16 * kMaxObjectBytes;

bool is_number(const std::string& word) {
  return !word.empty() && word.size() < 10 && word.find_first_not_of("0123456789") == std::string::npos;
}

gid_t parse_group(const std::string& name) {
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  if (!is_number(name)) throw CLI::ValidationError("--group", "there is no group " + quote(name));
  return static_cast<gid_t>(std::stoul(name));
}

DevicePoolSetting parse_device_pool(std::string pool) {
  constexpr std::string_view kByFd = ",fd";
  const bool is_shared_by_fd = pool.ends_with(kByFd);
  if (is_shared_by_fd) pool.resize(pool.size() - kByFd.size());
  const size_t colon = pool.rfind(':');
  const std::string device = pool.substr(0, colon);
  if (colon == std::string::npos || pool.find(',') != std::string::npos ||
      !(is_number(device) || device.starts_with("GPU-"))) {
    throw CLI::ValidationError("--cuda-pool", quote(pool) + " is not like 0:2G, 0:2G,fd or GPU-8f3c1a2b:2G");
  }
  return {printable(device), parse_size("--cuda-pool", pool.substr(colon + 1), kMaxSize), is_shared_by_fd};
}

}  // namespace

Settings parse_settings(int argc, char** argv) {
  Settings settings;
  std::string capacity, worker_memory = "4G", eviction = "auto", group, disk_capacity, prefault;
  double job_timeout = to_seconds(settings.workers.time_ns), linger = 0;
  std::vector<std::string> pools;

  CLI::App app("Owns shared memory for tensors, and computes features of media into it.", "shmtensord");
  set_up_program(app, kFooter);
  app.option_defaults()->take_last();
  app.add_option("--socket", settings.socket,
                 "Default: SHMTENSOR_SOCKET, else\nshmtensor/default.sock under XDG_RUNTIME_DIR\nor /run")
      ->type_name("PATH");
  app.add_option("--capacity", capacity, "Host memory for objects")->type_name("SIZE")->default_str("1G");
  app.add_option("--prefault", prefault,
                 "Unused memory to keep ready for puts, or 0;\ndefault: half the capacity, up to 512M")
      ->type_name("SIZE");
  app.add_option("--eviction", eviction,
                 "auto, which suits serving and epochs;\nor always lru, or always epochs")
      ->check(CLI::IsMember({"auto", "lru", "epochs"}).description(""))
      ->type_name("POLICY")
      ->capture_default_str();
  app.add_option("--disk", settings.disk.path, "Keep computed results in this folder too")->type_name("DIR");
  app.add_option("--disk-capacity", disk_capacity, "What that folder may hold")->type_name("SIZE");
  app.add_option("--group", group, "Serve this group, not only this user")->type_name("GROUP");
  app.add_option(
         "--cuda-pool", pools,
         "A device pool, by ordinal or UUID; repeatable.\nWith fd, for other users and containers too")
      ->type_name("GPU:SIZE[,fd]")
      ->take_all();
  app.add_flag("--require-cuda-pools", settings.requires_device_pools,
               "Listen only once they are all there, or exit");
  app.add_option("--workers", settings.workers.count,
                 "Files decoded at once, beside a short one\nof each kind; default: the cores")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  app.add_option("--job-timeout", job_timeout, "Time limit for one file")
      ->check(CLI::PositiveNumber.description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
  app.add_option("--worker-memory", worker_memory, "A worker's limit of private memory")
      ->type_name("SIZE")
      ->capture_default_str();
  app.add_flag("--ephemeral", settings.ephemeral, "Delete all objects on stopping");
  app.add_option("--stop-with", settings.stop_with, "Stop when this process ends")->type_name("PID");
  app.add_option("--on-demand", linger,
                 "As connect() runs it: in the background, with\na quarter of the free memory, until it "
                 "has\nbeen unused for this long")
      ->check(CLI::PositiveNumber.description(""))
      ->type_name("SECONDS");
  app.add_flag("--purge", settings.purge, "Delete a stopped daemon's objects, and exit");
  app.add_option("--log-level", settings.log_level, "info, warning, error or off")
      ->check(CLI::IsMember({"info", "warning", "error", "off"}).description(""))
      ->type_name("LEVEL");

  parse_or_exit(app, [&] {
    app.parse(argc, argv);
    if (app.count("--capacity") > 0) settings.capacity = parse_size("--capacity", capacity, kMaxSize);
    if (!prefault.empty())
      settings.prefault_bytes = prefault == "0" ? 0 : parse_size("--prefault", prefault, kMaxSize);
    if (linger > 0) settings.on_demand_linger_ns = to_ns(linger);
    if (eviction != "auto") settings.eviction = eviction == "epochs" ? Eviction::kEpochs : Eviction::kLru;
    settings.workers.memory_bytes = parse_size("--worker-memory", worker_memory, kMaxSize);
    settings.workers.time_ns = to_ns(job_timeout);
    if (!group.empty()) settings.group = parse_group(group);
    if (!settings.disk.path.empty()) {
      if (disk_capacity.empty()) throw CLI::RequiresError("--disk", "--disk-capacity");
      settings.disk.capacity = parse_size("--disk-capacity", disk_capacity, disk::kMaxCapacity);
      settings.disk.group = settings.group;
    }
    if (pools.size() > kMaxDevicePools) throw CLI::ValidationError("--cuda-pool", "too many pools");
    for (const std::string& pool : pools) settings.device_pools.push_back(parse_device_pool(pool));
  });
  return settings;
}

}  // namespace shmt
