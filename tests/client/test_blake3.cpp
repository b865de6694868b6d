// tests/python/test_digest.py compares the widest vectors with the reference library.
#include <doctest/doctest.h>

#include <random>

#include "libshm/base/blake3.hpp"

TEST_CASE("a digest depends neither on the width of the vectors nor on how its bytes are added") {
  std::mt19937 random(1);
  for (const size_t size : {0, 1, 65, 1024, 1025, 16384, 16385, 32768, 70001, 600000}) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string whole = shmt::Blake3().add(bytes).finish();
    for (size_t lanes = 4; lanes <= shmt::Blake3::widest_lanes(); lanes *= 2) {
      shmt::Blake3 hash(lanes);
      for (size_t done = 0, piece = 0; done < size; done += piece) {
        piece = random() % 40000;
        hash.add(std::string_view(bytes).substr(done, piece));
      }
      CHECK((hash.finish() == whole));
    }
  }
}
