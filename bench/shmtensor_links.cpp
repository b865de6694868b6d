#include "bench/link.hpp"
#include "tests/support/pattern.hpp"

namespace shmt {
namespace {

constexpr double kWaitSeconds = 60;

// A stream each way: rows of `sent_words` forth, and single words back.
class StreamLink : public Link {
 public:
  StreamLink(const LinkSettings& settings, size_t sent_words)
      : client_(settings.socket),
        out_(client_.create_stream(settings.name + (settings.sender ? "/forth" : "/back"),
                                   {static_cast<int64_t>(settings.sender ? sent_words : 1)}, SHMT_INT64,
                                   static_cast<int64_t>(settings.turns), {.evictable = true})),
        in_(client_.follow(settings.name + (settings.sender ? "/back" : "/forth"), kWaitSeconds,
                           settings.poll)) {}

  void send(Payload payload) override {
    out_.append(payload.data(), payload.size_bytes());
    await();
  }

  void receive(const std::function<void(Payload)>& read) override {
    read(in_.next(kWaitSeconds).value().view<int64_t>());
    acknowledge();
  }

 protected:
  void await() { in_.next(kWaitSeconds); }
  void acknowledge() {
    const int64_t word = 0;
    out_.append(&word, sizeof word);
  }

  shmtensor::Client client_;

 private:
  shmtensor::Stream out_;
  shmtensor::Follower in_;
};

// An object for each payload, which its reader removes.
class ObjectLink : public StreamLink {
 public:
  explicit ObjectLink(const LinkSettings& settings) : StreamLink(settings, 1), name_(settings.name) {}

  void send(Payload payload) override {
    client_.put(next_key(), words_spec(payload.size(), payload.data()));
    await();
  }

  void receive(const std::function<void(Payload)>& read) override {
    const std::string key = next_key();
    read(client_.get(key, kWaitSeconds).tensor(0).view<int64_t>());
    acknowledge();
    client_.remove(key);
  }

 private:
  std::string next_key() { return name_ + "/" + std::to_string(turn_++); }

  std::string name_;
  size_t turn_ = 0;
};

class QueueLink : public StreamLink {
 public:
  explicit QueueLink(const LinkSettings& settings)
      : StreamLink(settings, 1),
        name_(settings.name),
        sender_(settings.sender),
        queue_(client_.queue(name_, {.capacity = 32 << 20})) {}
  ~QueueLink() override {
    if (sender_) client_.remove(name_);
  }

  void send(Payload payload) override {
    queue_.put(words_spec(payload.size(), payload.data()));
    await();
  }

  void receive(const std::function<void(Payload)>& read) override {
    {
      const shmtensor::Message message = queue_.get(kWaitSeconds);
      read(message.tensor(0).view<int64_t>());
      message.ack();
    }
    acknowledge();
  }

 private:
  std::string name_;
  bool sender_;
  shmtensor::Queue queue_;
};

}  // namespace

std::unique_ptr<Link> stream_link(const LinkSettings& settings) {
  return std::make_unique<StreamLink>(settings, settings.words);
}

std::unique_ptr<Link> queue_link(const LinkSettings& settings) {
  return std::make_unique<QueueLink>(settings);
}

std::unique_ptr<Link> object_link(const LinkSettings& settings) {
  return std::make_unique<ObjectLink>(settings);
}

}  // namespace shmt
