#include <doctest/doctest.h>
#include <fcntl.h>

#include <deque>
#include <filesystem>

#include "features/disk/names.hpp"
#include "features/disk/trimmer.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "tests/support/traces.hpp"

using namespace shmt;
using namespace shmt::traces;

namespace {

constexpr uint64_t kFileBytes = 64 * kKiB;

// A real folder of sparse files, which some nodes use in turn.
struct SharedFolder {
  explicit SharedFolder(size_t files, size_t count = 1) : capacity(files * kFileBytes) {
    for (unsigned shard = 0; shard < disk::kShards; ++shard)
      std::filesystem::create_directories(path / disk::shard_name(shard));
    start(count);
  }
  ~SharedFolder() { std::filesystem::remove_all(path); }

  void start(size_t count) {
    nodes.clear();
    while (nodes.size() < count) nodes.emplace_back(path, capacity, random()).look_now();
  }

  // Reads the key, or else writes it. True for a hit.
  bool operator()(uint64_t key) {
    disk::Trimmer& node = nodes[++turn % nodes.size()];
    const std::string name = disk::result_name(std::to_string(key), "", "");
    const std::string file_path = disk::path_in(path.string(), name);
    if (const UniqueFd file{open(file_path.c_str(), O_RDONLY)}) {
      node.note_read(disk::used_ns(file_status(file.get())), ++seconds * kSecond);
      stamp(file);
      return true;
    }
    const UniqueFd file(open(file_path.c_str(), O_WRONLY | O_CREAT, 0600));
    REQUIRE(ftruncate(file.get(), kFileBytes) == 0);
    seconds += miss_seconds;
    stamp(file);
    node.note_written(name, kFileBytes);
    return false;
  }

  void stamp(const UniqueFd& file) const {
    const timespec now{static_cast<time_t>(seconds), 0};
    REQUIRE(futimens(file.get(), std::array{now, now}.data()) == 0);
  }

  size_t count(std::string_view suffix) const {
    return std::ranges::count_if(std::filesystem::recursive_directory_iterator(path),
                                 [&](const auto& file) { return file.path().extension() == suffix; });
  }

  const std::filesystem::path path = std::filesystem::temp_directory_path() / text("shmt-trim-{}", getpid());
  uint64_t capacity;
  std::deque<disk::Trimmer> nodes;
  size_t turn = 0;
  uint64_t seconds = 0, miss_seconds = 1;  // a clock of its own, on which a hit takes 1
  std::mt19937 random{1};
};

}  // namespace

TEST_CASE("a dataset hits 85% of what the folder's capacity allows, from its second epoch on") {
  uint64_t miss_seconds = 1;
  SUBCASE("at an even pace") {}
  SUBCASE("if hits make later epochs much shorter") { miss_seconds = 100; }
  for (const double times_capacity : {1.1, 2.0}) {
    for (const bool shuffled : {false, true}) {
      SharedFolder folder(400);
      folder.miss_seconds = miss_seconds;
      for (int number = 0; number < 4; ++number) {
        const double rate = hit_rate(epoch(0, 400 * times_capacity, shuffled, folder.random), folder);
        CAPTURE(times_capacity);
        CAPTURE(shuffled);
        CAPTURE(number);
        if (number > 0) CHECK(rate * times_capacity >= 0.85);
      }
      CHECK(folder.count(".safetensors") <= 440);
    }
  }
}

TEST_CASE("nodes that start anew for each epoch follow a change of dataset, and leave few marks") {
  SharedFolder folder(400);
  for (const uint64_t dataset : {0, 1000, 2000}) {
    for (int number = 0; number < 2; ++number) {
      folder.start(2);
      const double rate = hit_rate(epoch(dataset, 800, false, folder.random), folder);
      CAPTURE(dataset);
      if (number > 0) CHECK(rate * 2 >= 0.85);
    }
  }
  hit_rate(epoch(3000, 800, false, folder.random), folder);
  CHECK(folder.count(".gone") <= 5 * 400);
}

TEST_CASE("serving hits 97% of what LRU would in the folder") {
  SharedFolder folder(300);
  Trace trace;
  SUBCASE("Zipf") { trace = zipf(1500, 0.9, 6000, 3000, folder.random); }
  SUBCASE("chat") { trace = chat({.sessions = 60}, 6000, folder.random); }
  CHECK(hit_rate(trace, folder) >= 0.97 * lru_hit_rate(trace, 300));
}

TEST_CASE("in a large folder a fair sample of the results leave marks") {
  const disk::Marks marks("", kGiB << 10);
  uint64_t sampled = 0, bytes = 0;
  for (int key = 0; key < 20'000; ++key) {
    const uint64_t weight = marks.bytes_stood_for(disk::result_name(std::to_string(key), "", ""), 4 * kMiB);
    sampled += weight > 0;
    bytes += weight;
  }
  CHECK(sampled == doctest::Approx(20'000.0 / 16).epsilon(0.1));
  CHECK(bytes == doctest::Approx(20'000.0 * 4 * kMiB).epsilon(0.1));
}
