// One end of a way to hand a payload to another process and hear back.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace shmt {

using Payload = std::span<const int64_t>;

struct LinkSettings {
  std::string socket;
  std::string name;  // shared by the two ends
  bool sender;
  bool poll;
  size_t words;
  size_t turns;
};

class Link {
 public:
  virtual ~Link() = default;
  // Copies the payload across, and returns once it is acknowledged.
  virtual void send(Payload payload) = 0;
  // Shows the next payload in place, and acknowledges it.
  virtual void receive(const std::function<void(Payload)>& read) = 0;
};

std::unique_ptr<Link> stream_link(const LinkSettings& settings);
std::unique_ptr<Link> object_link(const LinkSettings& settings);
std::unique_ptr<Link> queue_link(const LinkSettings& settings);
std::unique_ptr<Link> iceoryx_link(const LinkSettings& settings);

}  // namespace shmt
