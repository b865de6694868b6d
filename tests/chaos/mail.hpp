// Messages through one queue, each of which is accounted for: it is acknowledged once, or counted as dropped.
#pragma once

#include <array>
#include <atomic>
#include <shmtensor/client.hpp>
#include <string>

#include "tests/chaos/errands.hpp"

namespace shmt {

// In memory that all the processes share. Each function throws logic_error if the account is wrong.
class Mail {
 public:
  static shmtensor::Queue open(const shmtensor::Client& client);

  void send(const shmtensor::Queue& queue, size_t actor, size_t words);
  // Returns the message and its number. It has been acknowledged, or else given back.
  std::pair<shmtensor::Message, uint64_t> receive(const shmtensor::Queue& queue, size_t actor,
                                                  bool acknowledges);
  void note_death(size_t actor);
  // Once no actor is left. It empties the queue.
  std::string settle(const shmtensor::Queue& queue);
  uint64_t acknowledged() const;

 private:
  enum Mark : uint8_t { kSent = 1, kRefused = 2, kAcknowledged = 4, kAcknowledgerDied = 8 };

  std::atomic<uint64_t> last_number_;
  std::array<std::atomic<uint64_t>, kActors> acknowledging_;
  // By consumer and producer: the last number that came for the first time.
  std::array<std::array<std::atomic<uint64_t>, kActors>, kActors> last_first_;
  std::array<std::atomic<uint8_t>, 1 << 26> marks_;  // by number
  std::array<std::atomic<uint8_t>, 1 << 26> senders_;
};

}  // namespace shmt
