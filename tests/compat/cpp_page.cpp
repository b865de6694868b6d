// Gives the fragment of the released docs/c.md, which the test saves as page.inc, the names that it uses.
#include <algorithm>
#include <iostream>
#include <shmtensor/client.hpp>
#include <vector>

int main() {
  const size_t nbytes = 700 * 7168, capacity = nbytes;
  std::vector<uint8_t> given(nbytes, 7), copy(capacity), rgb(1080 * 1920 * 3, 9);
  uint8_t *data = given.data(), *row = given.data(), *buffer = copy.data();
  const auto consume = [](std::span<const std::byte> rows) {
    std::cout << rows.size() << " bytes followed, ";
  };

#include "page.inc"

  std::cout << (copy == given && in_place.size() == nbytes ? "copied whole, " : "copied wrongly, ")
            << features["input_features"].shape()[0] << " mels, " << patches["pixel_values"].shape()[1]
            << " a patch\n";
}
