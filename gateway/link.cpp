#include "gateway/link.hpp"

#include "gateway/addresses.hpp"
#include "gateway/metrics.hpp"

namespace shmt::gateway {
namespace {

// The link's own connection.
class TlsCarrier : public Carrier {
 public:
  explicit TlsCarrier(Link& link) : link_(link), control_(link.control()) {}

  void send(const Buffers& buffers, const Meanwhile& meanwhile) override {
    const Meanwhile glance = [&] {
      if (!link_.is_glance_due()) return;
      control_.read();
      control_.check_open();
      meanwhile();
    };
    control_.send(Bytes{});
    for (const std::span<std::byte> buffer : buffers)
      control_.send_bytes({reinterpret_cast<const char*>(buffer.data()), buffer.size()}, glance);
  }

  void receive(const Buffers& buffers, const Meanwhile& meanwhile) override {
    const Meanwhile glance = [&] {
      if (!link_.is_glance_due()) return;
      control_.keep_alive();
      meanwhile();
    };
    link_.await<Bytes>(meanwhile);
    for (const std::span<std::byte> buffer : buffers)
      control_.receive_bytes({reinterpret_cast<char*>(buffer.data()), buffer.size()}, glance);
  }

 private:
  Link& link_;
  Conversation& control_;
};

}  // namespace

void Link::open(const MakeCarrier& make_ucx, const Meanwhile& meanwhile) {
  control_.send(Hello{make_ucx != nullptr});
  const bool uses_ucx = await<Hello>(meanwhile).offers_ucx && make_ucx != nullptr;
  if (make_ucx != nullptr && !uses_ucx)
    warn(
        text("the link with {} uses TLS, since its gateway lacks --transport ucx", peer_name(socket_.get())));
  carrier_ = uses_ucx ? make_ucx(*this, side_, meanwhile) : std::make_unique<TlsCarrier>(*this);
}

void Link::attend() {
  control_.read();
  control_.check_open();
  control_.check_not_silent();
  control_.keep_alive();
}

Op Link::await_any(const Meanwhile& meanwhile) {
  return control_.await_any([&] {
    control_.keep_alive();
    meanwhile();
  });
}

bool Link::is_glance_due() {
  const uint64_t now = now_ns();
  if (now - glanced_ns_ < kGlanceMs * kMillisecond) return false;
  glanced_ns_ = now;
  return true;
}

}  // namespace shmt::gateway
