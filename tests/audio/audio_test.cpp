// What the tests in Python cannot see, because each of their computations has a process to itself.
#include "features/compute.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "features/narrow.hpp"
#include "features/recipe/recipe.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/unique_fd.hpp"
#include "tests/support/heap_output.hpp"

namespace shmt {
namespace {

UniqueFd noise_wav(uint32_t frames, uint32_t channels, uint32_t rate) {
  const uint32_t bytes = frames * channels * 2;
  const uint32_t header[] = {0x46464952,
                             bytes + 36,
                             0x45564157,
                             0x20746d66,
                             16,
                             1 | channels << 16,
                             rate,
                             rate * channels * 2,
                             channels * 2 | 16 << 16,
                             0x61746164,
                             bytes};
  std::vector<int16_t> samples(frames * channels);
  std::minstd_rand random(frames);
  for (int16_t& sample : samples) sample = static_cast<int16_t>(random());
  UniqueFd file(memfd_create("wav", MFD_CLOEXEC));
  REQUIRE(write(file.get(), header, sizeof header) == sizeof header);
  REQUIRE(write(file.get(), samples.data(), bytes) == bytes);
  return file;
}

std::string all_bytes(const UniqueFd& file, const std::string& recipe) {
  HeapOutput output;
  std::string bytes =
      compute({file.get()}, std::get<AudioRecipe>(parse_recipe("audio", recipe).details), output);
  for (size_t i = 0; i < output.specs.size(); ++i) {
    bytes.append(reinterpret_cast<const char*>(output.buffers[i].get()), output.specs[i].nbytes());
  }
  return bytes;
}

std::string key(const std::string& options) {
  return parse_recipe("audio", R"({"preset": "whisper")" + options + "}").canonical_text();
}

TEST_CASE("a clip's result does not depend on the clips before it") {
  const UniqueFd small = noise_wav(3001, 2, 16000);
  const UniqueFd large = noise_wav(90000, 6, 44100);
  const std::string spatial = R"({"preset": "qwen2.5-omni", "spatial": true})";
  const std::string first = all_bytes(small, spatial);
  CHECK(all_bytes(large, spatial) != first);
  CHECK_THROWS_AS(all_bytes(large, R"({"preset": "whisper", "start": 5})"), Error);
  CHECK(all_bytes(small, spatial) == first);
}

TEST_CASE("the descriptor's offset is neither used nor moved") {
  const UniqueFd file = noise_wav(9000, 1, 16000);
  const std::string at_end = all_bytes(file, R"({"preset": "qwen3-omni"})");
  lseek(file.get(), 7, SEEK_SET);
  CHECK(all_bytes(file, R"({"preset": "qwen3-omni"})") == at_end);
  CHECK(lseek(file.get(), 0, SEEK_CUR) == 7);
}

TEST_CASE("recipes share a key exactly if they compute the same") {
  CHECK(key("") == key(R"(, "dtype": "float32", "channel": "mean", "start": -0.0, "spatial": false)"));
  CHECK(key("") == key(R"(, "damaged": "refuse", "split": false, "align": null)"));
  const std::set keys{key(""),
                      key(R"(, "dtype": "float16")"),
                      key(R"(, "channel": 0)"),
                      key(R"(, "start": 1)"),
                      key(R"(, "end": 1)"),
                      key(R"(, "max_seconds": 1)"),
                      key(R"(, "max_seconds": 30)"),
                      key(R"(, "max_seconds": 31)"),
                      key(R"(, "split": true)"),
                      key(R"(, "align": true)"),
                      key(R"(, "align": false)"),
                      key(R"(, "damaged": "use")"),
                      key(R"(, "spatial": true)")};
  CHECK(keys.size() == 13);
}

TEST_CASE("narrowing rounds ties to even, also at the edges of the range") {
  CHECK(to_float16(1 + 0x1p-11F) == 0x3c00);
  CHECK(to_float16(1 + 0x3p-11F) == 0x3c02);
  CHECK(to_float16(65519) == 0x7bff);
  CHECK(to_float16(-65520) == 0xfc00);
  CHECK(to_float16(0x1p-25F) == 0);
  CHECK(to_float16(0x3p-25F) == 2);
  CHECK(to_float16(NAN) == 0x7e00);
  CHECK(to_bfloat16(1 + 0x1p-8F) == 0x3f80);
  CHECK(to_bfloat16(1 + 0x3p-8F) == 0x3f82);
  CHECK(to_bfloat16(std::bit_cast<float>(0x7f800001)) == 0x7fc0);
}

}  // namespace
}  // namespace shmt
