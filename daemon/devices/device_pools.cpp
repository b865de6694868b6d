#include "daemon/devices/device_pools.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <fcntl.h>
#include <algorithm>
#include <mutex>
#include "daemon/devices/device_holder.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {
namespace {

constexpr const char* kSecondPool = "that device has a pool already";
constexpr uint64_t kStartTimeout = 60 * kSecond;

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

}  // namespace

DevicePools::DevicePools(EventLoop& loop, Store& store, const Instance& instance,
                         const std::vector<DevicePoolSetting>& settings)
    : loop_(loop), store_(store), instance_(instance), deadline_ns_(now_ns() + kStartTimeout) {
  for (size_t row = 0; row < settings.size(); ++row) {
    try {
      start(static_cast<uint8_t>(row), settings[row]);
    } catch (const Error& error) {
      note_failure(settings[row].device, error.what());
    }
  }
  if (any_starting()) timer_.fire_by(deadline_ns_);
}

void DevicePools::start(uint8_t row, const DevicePoolSetting& setting) {
  if (std::ranges::count(holders_, setting.device, &Holder::device) > 0)
    throw Error(SHMT_ALREADY_EXISTS, kSecondPool);
  const DevicePool pool{
      .epoch = random_u64() | 1, .bytes = setting.bytes, .is_shared_by_fd = setting.is_shared_by_fd};
  const std::string lock = instance_.names().device_lock(pool.epoch);
  instance_.create(lock, Access::kRead);
  Holder& holder = holders_.emplace_back(
      std::vector<std::string>{sibling_program("shmtensord"), std::string(kHoldPoolArgument), setting.device,
                               std::to_string(pool.bytes), lock, pool.is_shared_by_fd ? "fd" : "handle"});
  holder.row = row;
  holder.device = setting.device;
  holder.pool = pool;
  holder.watch.emplace(loop_, holder.process.channel(), [this, &holder] { read(holder); });
}

void DevicePools::require_all() {
  while (first_failure_.empty() && any_starting()) {
    Holder& holder = *std::ranges::find(holders_, Holder::Stage::kStarting, &Holder::stage);
    pollfd watch{holder.process.channel(), POLLIN, 0};
    const uint64_t left_ns = deadline_ns_ - std::min(deadline_ns_, now_ns());
    if (poll(&watch, 1, static_cast<int>(left_ns / kMillisecond)) > 0) {
      read(holder);
    } else {
      time_out();
    }
  }
  if (!first_failure_.empty()) throw Error(SHMT_UNAVAILABLE, first_failure_);
}

// A holder sends one frame, and after that its channel can only close.
void DevicePools::read(Holder& holder) {
  FrameReader frame;
  if (frame.read(holder.process.channel()) != FrameReader::Progress::kClosed) {
    try {
      if (holder.stage == Holder::Stage::kStarting) take_pool(holder, frame);
    } catch (const Error& error) {
      give_up(holder, error.what());
    }
    return answer();
  }
  const std::string ending = "its holder ended with " + holder.process.reap().description();
  if (holder.stage == Holder::Stage::kStarting) give_up(holder, ending);
  if (holder.stage == Holder::Stage::kHolding) {
    spdlog::error("lost the pool on CUDA device {}, and its objects: {}", holder.device, ending);
    store_.lose_device_pool(holder.row);
  }
  holders_.remove_if([&](const Holder& other) { return &other == &holder; });
  answer();
}

void DevicePools::take_pool(Holder& holder, FrameReader& frame) {
  const auto reply = decode<Reply>(frame.body());
  if (frame.header().code != SHMT_OK) throw Error(SHMT_UNSUPPORTED, reply.text);
  ExportedPool exported{};
  reply.text.copy(reinterpret_cast<char*>(&exported), sizeof exported);
  if (holder_of(std::string(exported.uuid.begin(), exported.uuid.end())) != nullptr)
    throw Error(SHMT_ALREADY_EXISTS, kSecondPool);
  if (holder.pool.is_shared_by_fd && frame.fds.empty())
    fail(SHMT_UNAVAILABLE, "its descriptor did not arrive");
  if (holder.pool.is_shared_by_fd) holder.fd = std::move(frame.fds[0]);
  holder.pool.bytes = exported.bytes;
  holder.pool.uuid = exported.uuid;
  holder.pool.ipc_handle = exported.handle;
  holder.pool.upload =
      std::bind_front(&Uploader::upload, std::make_shared<Uploader>(holder.process.channel()));
  holder.stage = Holder::Stage::kHolding;
  store_.add_device_pool(holder.row, holder.pool);
  spdlog::info("holding {} on {}", human_bytes(holder.pool.bytes), cuda::uuid_text(exported.uuid));
}

// It is collected when its channel closes, which can take as long as the driver likes.
void DevicePools::give_up(Holder& holder, const std::string& reason) {
  holder.stage = Holder::Stage::kFailed;
  holder.process.kill();
  remove_segment(instance_.names().device_lock(holder.pool.epoch));
  note_failure(holder.device, reason);
}

void DevicePools::note_failure(const std::string& device, const std::string& reason) {
  const std::string failure = text("no pool on CUDA device {}: {}", device, reason);
  spdlog::error("{}", failure);
  if (first_failure_.empty()) first_failure_ = failure;
}

void DevicePools::time_out() {
  for (Holder& holder : holders_) {
    if (holder.stage == Holder::Stage::kStarting) give_up(holder, "the CUDA driver does not answer");
  }
  answer();
}

bool DevicePools::any_starting() const {
  return std::ranges::count(holders_, Holder::Stage::kStarting, &Holder::stage) > 0;
}

bool DevicePools::is_starting(uint8_t row) const {
  const auto holder = std::ranges::find(holders_, row, &Holder::row);
  return holder != holders_.end() && holder->stage == Holder::Stage::kStarting;
}

const DevicePools::Holder* DevicePools::holder_of(std::string_view uuid) const {
  const auto found = std::ranges::find_if(holders_, [&](const Holder& holder) {
    const auto& own = holder.pool.uuid;
    return holder.stage == Holder::Stage::kHolding && uuid == std::string(own.begin(), own.end());
  });
  return found == holders_.end() ? nullptr : &*found;
}

void DevicePools::find(std::string uuid, Found found) {
  if (uuid.size() > sizeof(cuda::Uuid)) fail(SHMT_INVALID_ARGUMENT, "a device's UUID has 16 bytes");
  questions_.emplace_back(std::move(uuid), std::move(found));
  answer();
}

void DevicePools::answer() {
  std::erase_if(questions_, [&](const auto& question) {
    const Holder* holder = holder_of(question.first);
    if (holder == nullptr && any_starting()) return false;
    std::vector<int> fds;
    if (holder != nullptr && holder->fd) fds.push_back(holder->fd.get());
    question.second(holder != nullptr ? holder->pool.epoch : 0, fds);
    return true;
  });
}

}  // namespace shmt
