// Objects that only a take can end, so that each is accounted for: it is taken once, or is still there, or
// went with a taker that was killed in its call.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <shmtensor/client.hpp>

namespace shmt {

inline constexpr size_t kActors = 6;

// In memory that all the processes share. Each function throws logic_error if the account is wrong.
class Errands {
 public:
  static constexpr size_t kSlotsPerActor = 3;
  static constexpr size_t kSlots = kActors * kSlotsPerActor;

  // Fills one of the actor's slots, if its last errand is over. `put` is given the key and the number.
  void post(const shmtensor::Client& client, size_t actor, size_t slot,
            const std::function<void(const std::string&, uint64_t)>& put);
  // The object and its number, if the slot has one and this actor wins it.
  std::optional<std::pair<shmtensor::Object, uint64_t>> take(const shmtensor::Client& client, size_t actor,
                                                             size_t slot);
  void note_death(size_t actor);
  // Once no actor is left.
  std::string settle(const shmtensor::Client& client) const;

  uint64_t taken() const { return count(kTaken); }

 private:
  enum Mark : uint8_t { kPosted = 1, kRefused = 2, kTaken = 4, kTakerDied = 8 };

  static std::string key_of(uint64_t number) { return "errand/" + std::to_string(number); }
  bool has(uint64_t number, uint8_t marks) const { return (marks_.at(number) & marks) != 0; }
  uint64_t count(Mark mark) const;
  bool is_over(const shmtensor::Client& client, uint64_t number) const;

  std::atomic<uint64_t> last_number_;
  std::array<std::atomic<uint64_t>, kSlots> slots_;
  std::array<std::atomic<uint64_t>, kActors> taking_;
  std::array<std::atomic<uint8_t>, 1 << 26> marks_;  // by number
};

}  // namespace shmt
