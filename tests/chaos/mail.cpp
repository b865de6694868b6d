#include "tests/chaos/mail.hpp"

#include <algorithm>
#include <stdexcept>

#include "tests/support/pattern.hpp"
#include "tests/support/test_daemon.hpp"

namespace shmt {
namespace {

void expect(bool holds, uint64_t number, const char* problem) {
  if (!holds) throw std::logic_error("message " + std::to_string(number) + " " + problem);
}

}  // namespace

shmtensor::Queue Mail::open(const shmtensor::Client& client) {
  return client.queue("mail", {.capacity = 256 << 10, .max_deliveries = 4});
}

void Mail::send(const shmtensor::Queue& queue, size_t actor, size_t words) {
  const uint64_t number = ++last_number_;
  const auto values = pattern(number, words);
  senders_.at(number) = static_cast<uint8_t>(actor);
  try {
    queue.put(words_spec(words, values.data()),
              {.meta = "{\"seed\":" + std::to_string(number) + "}", .timeout = 0.001});
  } catch (const shmtensor::Error&) {
    marks_.at(number) |= kRefused;
    throw;
  }
  marks_.at(number) |= kSent;
}

std::pair<shmtensor::Message, uint64_t> Mail::receive(const shmtensor::Queue& queue, size_t actor,
                                                      bool acknowledges) {
  shmtensor::Message message = queue.get(0.001);
  const uint64_t number = std::stoull(std::string(message.meta().substr(8)));
  expect(is_pattern(message.tensor(0).view<int64_t>(), number), number, "has wrong bytes");
  expect((marks_.at(number) & (kRefused | kAcknowledged)) == 0, number, "should not have come");
  expect(message.deliveries() <= 4, number, "came too often");
  // One whose producer died in its put may come after those of the next process in that place.
  if (message.deliveries() == 1 && (marks_.at(number) & kSent) != 0)
    expect(last_first_.at(actor).at(senders_.at(number)).exchange(number) < number, number,
           "came out of order");
  if (!acknowledges) {
    message.give_back();
    return {message, number};
  }
  acknowledging_.at(actor) = number;
  message.ack();
  expect((marks_.at(number).fetch_or(kAcknowledged) & kAcknowledged) == 0, number, "was acknowledged twice");
  acknowledging_.at(actor) = 0;
  return {message, number};
}

void Mail::note_death(size_t actor) {
  if (const uint64_t number = acknowledging_.at(actor).exchange(0); number != 0)
    marks_.at(number) |= kAcknowledgerDied;
}

uint64_t Mail::acknowledged() const {
  return std::count_if(marks_.begin(), marks_.begin() + last_number_ + 1,
                       [](uint8_t marks) { return (marks & kAcknowledged) != 0; });
}

std::string Mail::settle(const shmtensor::Queue& queue) {
  const bool is_empty = eventually([&] {
    try {
      while (true) receive(queue, 0, true);
    } catch (const shmtensor::Timeout&) {
      return queue.stats().depth + queue.stats().claimed == 0;
    }
  });
  expect(is_empty, 0, "or another is stuck");
  // A message of the whole capacity fits only once all others' memory is back.
  const std::vector<int64_t> whole(32 << 10);
  queue.put(words_spec(whole.size(), whole.data()), {.timeout = 30});

  uint64_t missing = 0, unknown = 0;
  for (uint64_t number = 1; number <= last_number_; ++number) {
    const uint8_t marks = marks_.at(number);
    if ((marks & (kAcknowledged | kRefused)) == 0) ++(marks == kSent ? missing : unknown);
  }
  const uint64_t dropped = queue.stats().dropped;
  std::string account = std::to_string(acknowledged()) + " messages acknowledged and " +
                        std::to_string(dropped) + " counted as dropped, for " + std::to_string(missing) +
                        " missing and " + std::to_string(unknown) + " whose put or ack was killed";
  if (dropped < missing || dropped > missing + unknown) throw std::logic_error(account);
  return account;
}

}  // namespace shmt
