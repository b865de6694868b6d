// Stands in for libFuzzer: gives a target some seeded random inputs.
#include <cstdint>
#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main() {
  std::mt19937 random(1);
  for (int run = 0; run < 200; ++run) {
    std::vector<uint8_t> input(random() % 120);
    // Many zeros, because they leave a valid request or registry as it is.
    for (uint8_t& byte : input) byte = random() % 2 == 0 ? 0 : static_cast<uint8_t>(random());
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
