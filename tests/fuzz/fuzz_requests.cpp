// Sends a series of requests to the real service over a socket. It must answer or hang up, and its accounts
// must add up. Each piece of the input is a byte of flags and operation, a byte of length, and a body.
#include <sys/socket.h>

#include "daemon/server/service.hpp"
#include "tests/support/small_store.hpp"

namespace {

using namespace shmt;

constexpr uint8_t kOperation = 0x07, kRaw = 0x08, kSameToken = 0x10, kRepeated = 0x20, kLatestId = 0x40;

class Peer {
 public:
  explicit Peer(Service& service) : service_(service) { connect(); }

  void send(std::string_view bytes) {
    if (send_some(socket_.get(), bytes) < 0) connect();
  }

  void receive() {
    FrameReader reader;
    const auto progress = reader.read(socket_.get());
    if (progress == FrameReader::Progress::kClosed) connect();
    if (progress != FrameReader::Progress::kWhole) return;
    if (const uint64_t id = decode<Reply>(reader.body()).id; id >> kSlotBits != 0) latest_id = id;
  }

  uint64_t latest_id = 0;

 private:
  void connect() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    socket_.reset(ends[0]);
    service_.connections().add(UniqueFd(ends[1]));
  }

  Service& service_;
  UniqueFd socket_;
};

// A request that is valid but for what the input changes, because random bytes seldom get past the first
// check.
std::string body_for(Op operation, std::string_view changes) {
  CreateRequest create = SmallStore::request("key", 200);
  create.meta = R"({"a":[1,"b"]})";
  std::string body = (operation == Op::kCreate ? encode_frame({}, create)
                      : operation == Op::kCompute
                          ? encode_frame({}, ComputeRequest{"audio", R"({"preset":"whisper","end":2})"})
                          : encode_frame({}, SealRequest{}))
                         .substr(sizeof(FrameHeader));
  body.resize(std::max(body.size(), changes.size()));
  for (size_t i = 0; i < changes.size(); ++i) body[i] = static_cast<char>(body[i] ^ changes[i]);
  return body;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  SmallStore small(now_ns);  // the clock of the service's timers, or an expiry would be due for ever
  HandClient client(*small.store);
  EventLoop loop;
  Service service(loop, small.backing, small.backing, *small.store, *small.instance, small.socket, {});
  Peer peer(service);
  Sender sender = client.sender();

  for (std::string_view input(reinterpret_cast<const char*>(data), size); input.size() >= 2;) {
    const auto flags = static_cast<uint8_t>(input[0]);
    const std::string_view piece = input.substr(2, static_cast<uint8_t>(input[1]));
    input.remove_prefix(2 + piece.size());

    if ((flags & kSameToken) == 0) sender = client.sender();
    const auto operation = static_cast<uint16_t>(flags & kOperation);
    std::string body = body_for(static_cast<Op>(operation), piece);
    if ((flags & kLatestId) != 0) std::memcpy(body.data(), &peer.latest_id, sizeof peer.latest_id);
    const FrameHeader header{static_cast<uint32_t>(body.size()),
                             operation,
                             (flags & kRepeated) != 0 ? FrameHeader::kRepeated : uint16_t{0},
                             small.registry().header().instance,
                             sender.table,
                             sender.token};
    peer.send((flags & kRaw) != 0
                  ? std::string(piece)
                  : std::string(reinterpret_cast<const char*>(&header), sizeof header) + body);
    loop.run_ready();
    small.backing.run();
    peer.receive();

    using enum Counter;
    if (small.count(kReservedBytes) !=
            small.count(kDraftBytes) + small.count(kSealedBytes) + small.count(kEndedBytes) ||
        small.count(kReservedBytes) > small.count(kCapacityBytes)) {
      __builtin_trap();
    }
  }
  return 0;
}
