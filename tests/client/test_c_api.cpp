#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "tests/client/connected.hpp"

using namespace shmt;

extern "C" int use_from_c99(const char* socket);

TEST_CASE_FIXTURE(Connected, "the C API works from C99") {
  CHECK(use_from_c99(daemon.socket().c_str()) == 0);
}

TEST_CASE_FIXTURE(Connected, "structs of older and newer callers are understood, and mistakes refused") {
  shmt_client* plain = nullptr;
  REQUIRE(shmt_connect(daemon.socket().c_str(), nullptr, &plain) == SHMT_OK);
  int64_t value = 0;
  shmt_tensor scalar{"x", nullptr, &value, sizeof value, 0, SHMT_INT64, 0};
  struct {
    shmt_put_options known;
    uint64_t later;
  } options{{sizeof options}, 0};
  CHECK(shmt_put(plain, "newer", &scalar, 1, &options.known) == SHMT_OK);
  options.later = 1;
  CHECK(shmt_put(plain, "uses more", &scalar, 1, &options.known) == SHMT_UNSUPPORTED);
  options.known = {.struct_size = sizeof options.known, .reserved = 1};
  CHECK(shmt_put(plain, "uses more", &scalar, 1, &options.known) == SHMT_UNSUPPORTED);
  options.known = {.struct_size = offsetof(shmt_put_options, ttl), .ttl = -1};
  CHECK(shmt_put(plain, "older", &scalar, 1, &options.known) == SHMT_OK);

  const shmt_media upload{.struct_size = sizeof upload, .data = &value, .size = sizeof value};
  CHECK(shmt_prefetch(plain, std::string(500'000, 'k').c_str(), &upload, "{}") == SHMT_UNSUPPORTED);
  CHECK(shmt_put(plain, nullptr, &scalar, 1, nullptr) == SHMT_INVALID_ARGUMENT);
  CHECK(shmt_take(plain, "older", 0, nullptr) == SHMT_INVALID_ARGUMENT);
  scalar.nbytes = 4;
  CHECK(shmt_put(plain, "short", &scalar, 1, nullptr) == SHMT_INVALID_ARGUMENT);
  CHECK(client.list() == std::vector<std::string>{"newer", "older"});
  shmt_disconnect(plain);
}

TEST_CASE_FIXTURE(Connected, "an interrupt handler ends a wait") {
  shmt_set_interrupt_handler([](void*) { return 1; }, nullptr);
  CHECK_THROWS_AS(client.get("never", shmtensor::kForever), shmtensor::Interrupted);
  shmt_set_interrupt_handler(nullptr, nullptr);
}

TEST_CASE("another program's segment is read, and left as it is") {
  const std::string name = "shmt-foreign-" + std::to_string(getpid());
  const auto values = pattern(1, 100);
  const int fd = shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600);
  REQUIRE(write(fd, values.data(), 800) == 800);
  close(fd);

  std::vector<int64_t> copy(100);
  shmtensor::Segment::read("/" + name, copy.data(), 800);
  CHECK(copy == values);
  CHECK_THROWS_WITH_AS(shmtensor::Segment(name, 801),
                       ("segment \"" + name + "\" has 800 bytes, but the shape needs 801").c_str(),
                       shmtensor::InvalidArgument);
  const shmtensor::Segment segment(name, 800);
  CHECK(shmtensor::Segment::exists(name));
  CHECK(shm_unlink(name.c_str()) == 0);
  CHECK(std::ranges::equal(segment.bytes(), std::as_bytes(std::span(values))));
  CHECK_FALSE(shmtensor::Segment::exists(name));
  CHECK_THROWS_AS(shmtensor::Segment(name, 1), shmtensor::NotFound);
}

TEST_CASE_FIXTURE(Connected, "samples are probed, computed and put under a key") {
  std::vector<int16_t> planes(2 * 8000, 8192);
  std::fill_n(planes.begin(), 8000, -16384);
  const auto samples = shmtensor::Media::samples(planes, 16000, 2);
  CHECK(client.probe(samples).find(R"("duration":0.5,)") != std::string::npos);

  CHECK(client.audio(samples, R"({"preset": "waveform", "channel": 1})", {.key = "req/1"}).key() == "req/1");
  const shmtensor::Tensor values = client.take("req/1")["input_values"];
  CHECK(std::ranges::count(values.view<float>(), 0.25F) == 8000);
  CHECK_THROWS_AS(client.probe(shmtensor::Media::samples(planes, 16000, 3)), shmtensor::InvalidArgument);
}

TEST_CASE_FIXTURE(Connected, "pixels are an image, and a list of them a video") {
  const std::vector<uint8_t> dark(size_t{30} * 40, 10), light(size_t{30} * 40 * 3, 200);
  const auto grey = shmtensor::Media::pixels(dark, 30, 40), rgb = shmtensor::Media::pixels(light, 30, 40);
  CHECK(client.probe(rgb, R"({"preset": "qwen2-vl"})").find(R"("size":[56,84],"tiles":1,"tokens":6,)") !=
        std::string::npos);
  const shmtensor::Tensor values = client.image(
      grey,
      R"({"preset": {"model_type": "vit"}, "do_normalize": false, "rescale_factor": 2})")["pixel_values"];
  CHECK(std::ranges::count(values.view<float>(), 20.0F) == 3 * 224 * 224);

  const shmtensor::Tensor frames = client.video(
      shmtensor::Media::images({grey, rgb}), R"({"preset": "qwen3-vl", "size": "source"})")["frame_tensor"];
  CHECK(std::ranges::count(frames.view<uint8_t>().first(light.size()), 10) == light.size());
  CHECK(std::ranges::equal(frames.view<uint8_t>().subspan(light.size()), light));
  CHECK_THROWS_AS(client.image(shmtensor::Media::pixels(dark, 31, 40), R"({"preset": "qwen3-vl"})"),
                  shmtensor::InvalidArgument);
}
