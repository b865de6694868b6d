#include "features/recipe/recipe.hpp"
#include "features/recipe/options.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <set>

#include "libshm/base/error.hpp"

namespace {

std::string key(const std::string& preset, const std::string& options = "") {
  const std::string json =
      shmt::text(R"({{"preset": "{}"{}{}}})", preset, options.empty() ? "" : ",", options);
  return shmt::parse_recipe("video", json).canonical_text();
}

std::string refusal(const std::string& preset, const std::string& options) {
  try {
    return "accepted: " + key(preset, options);
  } catch (const shmt::Error& error) {
    CHECK(error.status() == SHMT_INVALID_ARGUMENT);
    return error.what();
  }
}

}  // namespace

TEST_CASE("video recipes that compute the same share a key") {
  CHECK(key("qwen2.5-vl") == key("qwen2.5-omni"));
  CHECK(key("frame-cache") ==
        key("frame-cache", R"("fps": 1.0, "max_frames": 121, "start": 0, "max_shift": 0)"));
  CHECK(key("frame-cache") == key("frame-cache", R"("output": "frames", "min_pixels": 100352, "end": null)"));
  CHECK(key("qwen3-vl", R"("nframes": 7)") == key("qwen3-vl", R"("nframes": 9)"));
}

TEST_CASE("every video option changes the key") {
  CHECK(std::set{key("frame-cache"), key("qwen2.5-vl"), key("qwen3-vl")}.size() == 3);
  for (const char* preset : {"frame-cache", "qwen2.5-vl", "qwen3-vl"}) {
    std::set<std::string> keys;
    for (const char* option : {"",
                               R"("fps": 1.5)",
                               R"("nframes": 8)",
                               R"("min_frames": 6)",
                               R"("max_frames": 6)",
                               R"("start": 1)",
                               R"("end": 1)",
                               R"("max_shift": 1)",
                               R"("image_factor": 56)",
                               R"("min_pixels": 5000)",
                               R"("max_pixels": 150000)",
                               R"("total_pixels": 150000)",
                               R"("output": "patches")",
                               R"("indices": [1, 2])",
                               R"("indices": [2, 1])",
                               R"("size": [28, 56])",
                               R"("size": [56, 28])",
                               R"("size": "source")",
                               R"("channels_last": true)",
                               R"("track": 0)",
                               R"("output": "patches", "dtype": "float16")",
                               R"("output": "patches", "dtype": "bfloat16")"}) {
      CHECK_MESSAGE(keys.insert(key(preset, option)).second, key(preset, option));
    }
  }
}

TEST_CASE("video options that contradict each other are refused") {
  CHECK(refusal("whisper", "").starts_with("unknown preset"));
  CHECK(refusal("frame-cache", R"("fps": 0)").starts_with("option fps"));
  CHECK(refusal("frame-cache", R"("fps": 2, "nframes": 8)").starts_with("nframes fixes"));
  CHECK(refusal("frame-cache", R"("start": 2, "end": 2)").starts_with("end (2 s) must be after"));
  CHECK(refusal("frame-cache", R"("min_pixels": 9, "max_pixels": 8)").starts_with("min_pixels (9)"));
  CHECK(refusal("frame-cache", R"("dtype": "float16")").starts_with("frames are always uint8"));
  CHECK(
      refusal("qwen3-vl", R"("output": "patches", "image_factor": 28)").ends_with("multiple of 32, not 28"));
}

TEST_CASE("every number of a normalisation changes the key") {
  shmt::Options options(R"({"preset": "qwen3-vl", "output": "patches"})");
  shmt::VideoRecipe recipe = shmt::parse_video_recipe(options);
  std::set keys{recipe.canonical_text()};
  for (auto* numbers : {&recipe.normalisation->mean, &recipe.normalisation->deviation}) {
    for (float& number : *numbers) {
      number = std::nextafter(number, 0.0F);
      CHECK(keys.insert(recipe.canonical_text()).second);
    }
  }
}
