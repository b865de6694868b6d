#include "tests/chaos/errands.hpp"

#include <algorithm>

namespace shmt {

using namespace shmtensor;

bool Errands::is_over(const Client& client, uint64_t number) const {
  if (number == 0 || has(number, kTaken)) return true;
  if (has(number, kPosted)) return has(number, kTakerDied) && !client.contains(key_of(number));
  if (has(number, kRefused) && client.contains(key_of(number))) {
    throw std::logic_error("a put failed and yet made " + key_of(number));
  }
  try {
    client.remove(key_of(number));  // its writer may have been killed just after the put
  } catch (const NotFound&) {
  }
  return true;
}

void Errands::post(const Client& client, size_t actor, size_t slot,
                   const std::function<void(const std::string&, uint64_t)>& put) {
  std::atomic<uint64_t>& own = slots_.at(actor * kSlotsPerActor + slot);
  if (!is_over(client, own)) return;
  const uint64_t number = own = ++last_number_;
  try {
    put(key_of(number), number);
  } catch (const Error&) {
    marks_.at(number) |= kRefused;
    throw;
  }
  marks_.at(number) |= kPosted;
}

std::optional<std::pair<Object, uint64_t>> Errands::take(const Client& client, size_t actor, size_t slot) {
  const uint64_t number = slots_.at(slot);
  // A taker that waits is there before the put, and is answered at the seal.
  const bool is_posted = has(number, kPosted);
  if (number == 0 || (!is_posted && has(number, kRefused))) return std::nullopt;
  taking_.at(actor) = number;
  try {
    Object object = client.take(key_of(number), is_posted ? 0 : 0.005);
    if ((marks_.at(number).fetch_or(kTaken) & kTaken) != 0)
      throw std::logic_error("two takers won " + key_of(number));
    taking_.at(actor) = 0;
    return std::pair(std::move(object), number);
  } catch (const Error& error) {
    taking_.at(actor) = 0;
    if (!is_posted && (error.status() == SHMT_TIMEOUT || error.status() == SHMT_ABORTED)) return std::nullopt;
    if (error.status() != SHMT_NOT_FOUND) throw;
  }
  // In this order: a winner, or whoever kills it, sets the mark before it leaves `taking_`.
  const bool contested = std::count(taking_.begin(), taking_.end(), number) > 0;
  if (!contested && !has(number, kTaken | kTakerDied)) throw std::logic_error(key_of(number) + " is lost");
  return std::nullopt;
}

void Errands::note_death(size_t actor) {
  if (const uint64_t number = taking_.at(actor); number != 0) marks_.at(number) |= kTakerDied;
  taking_.at(actor) = 0;
}

uint64_t Errands::count(Mark mark) const {
  return std::count_if(marks_.begin(), marks_.begin() + last_number_ + 1,
                       [&](uint8_t marks) { return (marks & mark) != 0; });
}

std::string Errands::settle(const Client& client) const {
  uint64_t left = 0, died = 0;
  for (uint64_t number = 1; number <= last_number_; ++number) {
    const bool there = client.contains(key_of(number));
    if (has(number, kTaken) && has(number, kRefused))
      throw std::logic_error("a put failed and yet made " + key_of(number));
    if (there && has(number, kTaken | kRefused))
      throw std::logic_error(key_of(number) + " should not be there");
    if (!has(number, kPosted) || has(number, kTaken)) continue;
    if (!there && !has(number, kTakerDied)) throw std::logic_error(key_of(number) + " is lost");
    left += there ? 1 : 0;
    died += there ? 0 : 1;
  }
  return std::to_string(count(kPosted)) + " errands: " + std::to_string(taken()) + " taken, " +
         std::to_string(left) + " left, " + std::to_string(died) + " gone with a killed taker";
}

}  // namespace shmt
