// Sends a series of requests to the real service over a socket. It must answer each whole one, hang up, or
// have it wait; its accounts must add up; and it must close every descriptor that it is
// sent. Each piece of the input is a byte each of operation, flags and length, and a body.
#include <sys/socket.h>

#include <sys/mman.h>
#include <filesystem>

#include "daemon/server/service.hpp"
#include "tests/support/small_store.hpp"

namespace {

using namespace shmt;

constexpr uint8_t kOperation = 0x1f, kRaw = 0, kSameTicket = 0x10, kRepeated = 0x20, kLatestId = 0x40,
                  kWithDescriptor = 0x80;

void require(bool holds) {
  if (!holds) __builtin_trap();
}

class Peer {
 public:
  explicit Peer(Service& service) : service_(service) { connect(); }

  void send(std::string_view bytes, std::span<const int> fds) {
    require(send_some(socket_.get(), bytes, fds) >= 0);
  }

  // False if there was neither a reply nor a hang-up.
  bool receive() {
    FrameReader reader;
    const auto progress = reader.read(socket_.get());
    if (progress == FrameReader::Progress::kWhole) {
      const auto reply = decode<Reply>(reader.body());
      if (reply.id >> kSlotBits != 0) latest_id = reply.grant != 0 ? reply.grant : reply.id;
    }
    return progress != FrameReader::Progress::kPartial;
  }

  void connect() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    socket_.reset(ends[0]);
    service_.connections().add(UniqueFd(ends[1]));
  }

  uint64_t latest_id = 0;

 private:
  Service& service_;
  UniqueFd socket_;
};

// A request that is valid but for what the input changes, because random bytes seldom get past the first
// check.
std::string body_for(Op operation, std::string_view changes) {
  ReserveRequest reserve = SmallStore::request("key", 200);
  reserve.object.contents.meta = R"({"a":[1,"b"]})";
  const std::map<Op, std::string> frames{
      {Op::kAttach, encode_frame({}, AttachRequest{})},
      {Op::kReserve, encode_frame({}, reserve)},
      {Op::kPublish, encode_frame({}, PublishRequest{})},
      {Op::kInlinePut,
       encode_frame({}, InlinePutRequest{reserve.object, 0, std::string(kTensorAlignment, 'x')})},
      {Op::kGrantPut, encode_frame({}, GrantPutRequest{reserve.object})},
      {Op::kCompute, encode_frame({}, ComputeRequest{"audio", R"({"preset":"whisper","end":2})"})},
      {Op::kTake, encode_frame({}, TakeRequest{"key"})},
      {Op::kFail, encode_frame({}, FailRequest{"key", "why"})},
      {Op::kClaim, encode_frame({}, ClaimRequest{})},
      {Op::kTouch, encode_frame({}, TouchRequest{})},
      {Op::kTie, encode_frame({}, TieRequest{0, 1})},
      {Op::kSave, encode_frame({}, SaveRequest{})},
      {Op::kLoad, encode_frame({}, LoadRequest{"key"})},
      {Op::kSweep, encode_frame({}, SweepRequest{})},
      {Op::kKeepDaemon, encode_frame({}, KeepDaemonRequest{})},
      {Op::kDevicePool, encode_frame({}, DevicePoolRequest{})}};
  const auto found = frames.find(operation);
  std::string body =
      (found != frames.end() ? found->second : encode_frame({}, EndRequest{})).substr(sizeof(FrameHeader));
  body.resize(std::max(body.size(), changes.size()));
  for (size_t i = 0; i < changes.size(); ++i) body[i] = static_cast<char>(body[i] ^ changes[i]);
  return body;
}

UniqueFd media_file(std::string_view content) {
  UniqueFd file(memfd_create("media", MFD_CLOEXEC));
  write_at(file.get(), content, 0);
  return file;
}

auto open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

void serve(std::string_view input) {
  SmallStore small(now_ns);  // the clock of the service's timers, or an expiry would be due for ever
  HandClient client(*small.store);
  EventLoop loop;
  DevicePools no_pools(loop, *small.store, *small.instance, {});
  Service service(loop, {small.backing, small.backing, small.backing}, *small.store, *small.instance,
                  no_pools, {}, 0);
  Peer peer(service);
  Sender sender = client.sender();
  const auto settle = [&] {
    loop.run_ready();
    small.backing.run();
  };

  while (input.size() >= 3) {
    const auto operation = static_cast<uint16_t>(input[0] & kOperation);
    const auto flags = static_cast<uint8_t>(input[1]);
    const std::string_view piece = input.substr(3, static_cast<uint8_t>(input[2]));
    input.remove_prefix(3 + piece.size());

    if ((flags & kSameTicket) == 0) sender = client.sender();
    std::string body = body_for(static_cast<Op>(operation), piece);
    if ((flags & kLatestId) != 0 && body.size() >= sizeof peer.latest_id) {
      const size_t at =
          static_cast<Op>(operation) == Op::kGrantPut ? body.size() - 2 * sizeof peer.latest_id : 0;
      std::memcpy(&body[at], &peer.latest_id, sizeof peer.latest_id);
    }
    const FrameHeader header{static_cast<uint32_t>(body.size()),
                             operation,
                             static_cast<uint8_t>(flags & kRepeated),
                             kProtocolVersion,
                             small.registry().header().instance,
                             sender.table,
                             sender.ticket};
    const bool raw = operation == kRaw;
    const UniqueFd media = media_file(piece);
    const int fd = media.get();
    peer.send(
        raw ? std::string(piece) : std::string(reinterpret_cast<const char*>(&header), sizeof header) + body,
        {&fd, (flags & kWithDescriptor) != 0 ? size_t{1} : 0});
    settle();

    using enum Counter;
    const bool answered = peer.receive();
    const bool waits = small.count(kSpaceWaiters) + small.count(kJobsQueued) + small.count(kJobsRunning) > 0;
    require(answered || waits || raw || static_cast<Op>(operation) == Op::kTake);
    require(small.count(kReservedBytes) ==
            small.count(kDraftBytes) + small.count(kSealedBytes) + small.count(kEndedBytes));
    require(small.count(kReservedBytes) <= small.count(kCapacityBytes));
    if (!answered || raw) {
      peer.connect();
      settle();
    }
  }
  settle();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto before = open_descriptors();
  serve({reinterpret_cast<const char*>(data), size});
  require(open_descriptors() == before);
  return 0;
}
