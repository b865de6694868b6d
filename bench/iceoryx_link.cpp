#include <cstring>
#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/popo/wait_set.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <thread>

#include "bench/link.hpp"

namespace shmt {
namespace {

iox::capro::ServiceDescription topic(const std::string& name, bool forth) {
  return {"bench", "link",
          iox::capro::IdString_t(iox::cxx::TruncateToCapacity, name + (forth ? "/forth" : "/back"))};
}

class IceoryxLink : public Link {
 public:
  explicit IceoryxLink(const LinkSettings& settings)
      : words_(settings.words),
        poll_(settings.poll),
        out_(topic(settings.name, settings.sender)),
        in_(topic(settings.name, !settings.sender)) {
    if (!poll_)
      waits_.attachState(in_, iox::popo::SubscriberState::HAS_DATA).or_else([](auto) { std::abort(); });
    while (!out_.hasSubscribers() || in_.getSubscriptionState() != iox::SubscribeState::SUBSCRIBED) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void send(Payload payload) override {
    publish(payload);
    in_.release(take());
  }

  void receive(const std::function<void(Payload)>& read) override {
    const void* chunk = take();
    read({static_cast<const int64_t*>(chunk), words_});
    in_.release(chunk);
    publish(std::array<int64_t, 1>{});
  }

 private:
  void publish(Payload payload) {
    void* chunk = out_.loan(static_cast<uint32_t>(payload.size_bytes()), 64).value();
    std::memcpy(chunk, payload.data(), payload.size_bytes());
    out_.publish(chunk);
  }

  const void* take() {
    while (true) {
      if (!poll_) waits_.wait();
      if (const auto taken = in_.take(); !taken.has_error()) return taken.value();
    }
  }

  size_t words_;
  bool poll_;
  iox::popo::UntypedPublisher out_;
  iox::popo::UntypedSubscriber in_;
  iox::popo::WaitSet<1> waits_;
};

}  // namespace

std::unique_ptr<Link> iceoryx_link(const LinkSettings& settings) {
  iox::log::LogManager::GetLogManager().SetDefaultLogLevel(iox::log::LogLevel::kError,
                                                           iox::log::LogLevelOutput::kHideLogLevel);
  const std::string process = settings.name + (settings.sender ? "-sender" : "-receiver");
  iox::runtime::PoshRuntime::initRuntime(iox::RuntimeName_t(iox::cxx::TruncateToCapacity, process));
  return std::make_unique<IceoryxLink>(settings);
}

}  // namespace shmt
