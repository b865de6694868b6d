// A client that writes, reads and takes at random, and checks every byte that it holds, again and again.
#pragma once

#include <array>
#include <atomic>
#include <shmtensor/client.hpp>

#include "tests/chaos/errands.hpp"
#include "tests/chaos/mail.hpp"

namespace shmt {

inline constexpr size_t kClips = 8;

// In memory that all the processes share.
struct Scoreboard {
  std::atomic<uint64_t> faults, last_seed, bytes_checked, takes, features, rows, forks, waited, refused,
      given_up;
  std::array<std::atomic<uint64_t>, kActors> steps;
  std::array<size_t, kClips> feature_hashes;
  std::array<std::atomic<uint8_t>, 1 << 26> taken;  // by seed
  Errands errands;
  Mail mail;

  void fault(const std::string& what);
  void check_reader(int wait_status);
};

shmtensor::Object clip_features(const shmtensor::Client& client, size_t clip,
                                double timeout = shmtensor::kForever);
size_t hash_of(const shmtensor::Object& features);

// Until it is killed.
void act(const std::string& socket, uint64_t seed, size_t index, Scoreboard& board);

}  // namespace shmt
