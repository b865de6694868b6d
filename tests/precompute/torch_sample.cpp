// torch-sample ZIP64_FROM: writes a dict with every kind of value to standard output, which must be a file.
// With a low ZIP64_FROM, a small file has the fields that otherwise take 4 GiB.
#include <unistd.h>

#include <array>
#include <numeric>

#include "files/torch_file.hpp"

int main(int, char** argv) {
  using shmt::FileTensor;
  using shmt::torchfile::Item;
  std::array<uint8_t, 240> counting{};
  std::iota(counting.begin(), counting.end(), 0);
  const auto* data = reinterpret_cast<const char*>(counting.data());
  const std::array items{Item{"text", "caf\xc3\xa9"}, Item{"number", -0.1},
                         Item{"bytes", FileTensor{{"", SHMT_UINT8, {2, 3, 40}}, {data, 240}}},
                         Item{"scalar", FileTensor{{"", SHMT_INT64, {}}, {data, 8}}},
                         Item{"empty", FileTensor{{"", SHMT_FLOAT16, {int64_t{1} << 32, 0}}, {}}}};
  shmt::torchfile::write_dict(STDOUT_FILENO, items, "a comment", std::stoull(argv[1]));
}
