#include "daemon/server/device_pools.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <fcntl.h>
#include <mutex>
#include "daemon/server/device_holder.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {
namespace {

constexpr int kStartTimeoutMs = 60'000;

// The event loop watches the holder's channel for its death, so each reply comes by a socket of its own.
class Uploader {
 public:
  explicit Uploader(int channel) : channel_(fcntl(channel, F_DUPFD_CLOEXEC, 0)) {}

  void upload(int source, uint64_t offset, uint64_t bytes) {
    const std::lock_guard one_at_a_time(mutex_);
    auto [ours, theirs] = socket_pair();
    send_some(channel_.get(), encode_frame({}, UploadRequest{offset, bytes}),
              std::array{source, theirs.get()});
    theirs.reset();
    FrameReader reply;
    if (!reply.await(ours.get())) fail(SHMT_UNAVAILABLE, "the device pool was lost");
    if (reply.header().code != SHMT_OK) throw Error(SHMT_UNAVAILABLE, decode<Reply>(reply.body()).text);
  }

 private:
  UniqueFd channel_;
  std::mutex mutex_;
};

ExportedPool await_export(WorkerProcess& holder) {
  pollfd watch{holder.channel(), POLLIN, 0};
  if (poll(&watch, 1, kStartTimeoutMs) <= 0) fail(SHMT_TIMEOUT, "the CUDA driver does not answer");
  FrameReader reader;
  if (reader.read(holder.channel()) != FrameReader::Progress::kWhole) {
    fail(SHMT_UNAVAILABLE, "its holder ended with {}", holder.reap());
  }
  const auto reply = decode<Reply>(reader.body());
  if (reader.header().code != SHMT_OK) throw Error(SHMT_UNSUPPORTED, reply.text);
  ExportedPool exported{};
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
      const ExportedPool exported = await_export(holder.process);
      if (!taken.insert(exported.uuid).second) fail(SHMT_ALREADY_EXISTS, "that device has a pool already");
      holder.watch.emplace(loop, holder.process.channel(), [&store, &holder, row, device] {
        spdlog::error("lost the pool on CUDA device {}, and its objects: its holder ended with {}", device,
                      holder.process.reap());
        store.lose_device_pool(row);
        holder.watch.reset();
      });
      store.add_device_pool(
          row, {epoch, bytes, exported.uuid, exported.handle,
                std::bind_front(&Uploader::upload, std::make_shared<Uploader>(holder.process.channel()))});
      holders_.splice(holders_.end(), started);
      spdlog::info("holding {} on {}", human_bytes(bytes), cuda::uuid_text(exported.uuid));
    } catch (const Error& error) {
      remove_segment(lock);
      spdlog::error("no pool on CUDA device {}: {}", device, error.what());
    }
  }
}

}  // namespace shmt
