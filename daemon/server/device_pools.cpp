#include "daemon/server/device_pools.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/cuda/driver.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/job.hpp"

namespace shmt {
namespace {

constexpr int kStartTimeoutMs = 60'000;

struct Exported {
  cuda::Uuid uuid;
  cuda::IpcHandle handle;
};

int ordinal_of(const std::string& device) {
  if (!device.starts_with("GPU-")) return std::stoi(device);
  std::vector<int> matches;
  for (int ordinal = 0; ordinal < cuda::device_count(); ++ordinal) {
    if (cuda::uuid_text(cuda::device_uuid(ordinal)).starts_with(device)) matches.push_back(ordinal);
  }
  if (matches.size() != 1) fail(SHMT_UNSUPPORTED, "{} CUDA devices have that UUID", matches.size());
  return matches[0];
}

// The memory is never freed: an importer may have it open until this process has gone.
Exported export_pool(const std::string& device, uint64_t bytes) {
  const int ordinal = ordinal_of(device);
  Exported exported{cuda::device_uuid(ordinal), {}};
  const cuda::ContextScope context(ordinal);
  cuda::Address base = 0;
  cuda::check(cuda::driver().cuMemAlloc_v2(&base, bytes), "allocate the pool");
  cuda::check(cuda::driver().cuIpcGetMemHandle(&exported.handle, base), "export the pool");
  return exported;
}

Exported await_export(WorkerProcess& holder) {
  pollfd watch{holder.channel(), POLLIN, 0};
  if (poll(&watch, 1, kStartTimeoutMs) <= 0) fail(SHMT_TIMEOUT, "the CUDA driver does not answer");
  FrameReader reader;
  if (reader.read(holder.channel()) != FrameReader::Progress::kWhole) {
    fail(SHMT_UNAVAILABLE, "its holder ended with {}", holder.reap());
  }
  const auto reply = decode<Reply>(reader.body());
  if (reader.header().code != SHMT_OK) throw Error(SHMT_UNSUPPORTED, reply.text);
  Exported exported{};
  reply.text.copy(reinterpret_cast<char*>(&exported), sizeof exported);
  return exported;
}

}  // namespace

DevicePools::DevicePools(EventLoop& loop, Store& store, const Instance& instance,
                         const std::vector<DevicePoolSetting>& settings) {
  std::set<cuda::Uuid> taken;
  for (size_t index = 0; index < settings.size(); ++index) {
    const auto row = static_cast<uint8_t>(index);
    const std::string& device = settings[row].device;
    // A handle can expose the whole block that its allocation lies in, so the pool is whole blocks.
    const uint64_t bytes = round_up(settings[row].bytes, kHugePage);
    const uint64_t epoch = random_u64() | 1;
    const std::string lock = instance.names().device_lock(epoch);
    try {
      instance.create(lock, Access::kRead);
      std::list<Holder> started;
      Holder& holder = started.emplace_back(std::vector<std::string>{sibling_program("shmtensord"),
                                                                     std::string(kHoldPoolArgument), device,
                                                                     std::to_string(bytes), lock});
      const Exported exported = await_export(holder.process);
      if (!taken.insert(exported.uuid).second) fail(SHMT_ALREADY_EXISTS, "that device has a pool already");
      holder.watch.emplace(loop, holder.process.channel(), [&store, &holder, row, device] {
        spdlog::error("lost the pool on CUDA device {}, and its objects: its holder ended with {}", device,
                      holder.process.reap());
        store.lose_device_pool(row);
        holder.watch.reset();
      });
      store.add_device_pool(row, {epoch, bytes, exported.uuid, exported.handle});
      holders_.splice(holders_.end(), started);
      spdlog::info("holding {} on {}", human_bytes(bytes), cuda::uuid_text(exported.uuid));
    } catch (const Error& error) {
      remove_segment(lock);
      spdlog::error("no pool on CUDA device {}: {}", device, error.what());
    }
  }
}

int hold_device_pool(const std::vector<std::string>& arguments) {
  die_with_parent();
  UniqueFd lock;
  std::string frame;
  try {
    const Exported exported = export_pool(arguments.at(0), std::stoull(arguments.at(1)));
    lock = open_segment(arguments.at(2), Access::kWrite);
    if (!try_lock(lock.get())) fail(SHMT_UNAVAILABLE, "another program has locked the pool's segment");
    frame = encode_frame({}, Reply{0, {reinterpret_cast<const char*>(&exported), sizeof exported}});
  } catch (const std::exception& error) {
    frame = encode_frame({.code = SHMT_UNSUPPORTED}, Reply{0, error.what()});
  }
  send_some(kWorkerChannelFd, frame);
  pollfd hangup{kWorkerChannelFd, POLLIN, 0};
  TEMP_FAILURE_RETRY(poll(&hangup, 1, -1));
  return 0;
}

}  // namespace shmt
