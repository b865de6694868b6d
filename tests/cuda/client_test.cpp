// The C and C++ calls that take a stream. SHMTENSOR_SOCKET names a daemon with a pool on device 0.
#include <dlfcn.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <shmtensor/client.hpp>
#include <thread>

namespace {

using namespace shmtensor;

constexpr size_t kBytes = 3 << 20;

template <typename... Arguments>
int try_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

void driver(const char* name, auto... arguments) {
  INFO(std::string(name));
  REQUIRE(try_driver(name, arguments...) == 0);
}

bool all_are(const std::vector<uint8_t>& bytes, uint8_t value) {
  return std::ranges::all_of(bytes, [&](uint8_t byte) { return byte == value; });
}

std::vector<uint8_t> content_of(const Tensor& tensor) {
  std::vector<uint8_t> bytes(tensor.nbytes());
  tensor.copy_to(bytes.data(), bytes.size());
  return bytes;
}

struct Gpu {
  Gpu() {
    driver("cuInit", 0U);
    driver("cuDevicePrimaryCtxRetain", &context, 0);
    driver("cuCtxPushCurrent_v2", context);
    driver("cuStreamCreate", &stream, 1U);
    driver("cuStreamCreate", &other_stream, 1U);
    driver("cuMemAlloc_v2", &buffer, kBytes);
    driver("cuMemAlloc_v2", &ballast, kBytes);
    fill(buffer, 0, stream);
    driver("cuCtxSynchronize");
  }
  ~Gpu() {
    try_driver("cuCtxSynchronize");
    try_driver("cuCtxPopCurrent_v2", &context);
    for (const std::string& key : client.list()) client.remove(key);
  }

  // Keeps a real GPU busy, so that what is queued next is still to do when the call under test begins.
  void delay(void* queue) const {
    const int rounds = std::getenv("SHMTENSOR_REAL_GPU") != nullptr ? 500 : 0;
    for (int i = 0; i < rounds; ++i) driver("cuMemsetD8Async", ballast, uint8_t{0}, kBytes, queue);
  }
  void fill(void* address, uint8_t value, void* queue) const {
    delay(queue);
    driver("cuMemsetD8Async", address, value, kBytes, queue);
  }
  // Waits for neither `stream` nor the default streams.
  std::vector<uint8_t> peek(void* address) const {
    std::vector<uint8_t> bytes(kBytes);
    driver("cuMemcpyAsync", bytes.data(), address, kBytes, other_stream);
    driver("cuStreamSynchronize", other_stream);
    return bytes;
  }
  void put_filled(const std::string& key, uint8_t value, shmt_placement placement) const {
    const std::vector<uint8_t> bytes(kBytes, value);
    client.put(key, {{"x", SHMT_UINT8, {kBytes}, bytes.data(), kBytes}}, {.placement = placement});
  }
  Draft create(const std::string& key) const {
    return client.create(key, {{"x", SHMT_UINT8, {kBytes}}}, {.placement = SHMT_CUDA});
  }

  Client client;
  void* context = nullptr;
  void* stream = nullptr;
  void* other_stream = nullptr;
  void* buffer = nullptr;
  void* ballast = nullptr;
};

}  // namespace

TEST_CASE_FIXTURE(Gpu, "a put from a device follows the work that produces it") {
  uint8_t value = 0;
  for (const shmt_placement placement : {SHMT_CUDA, SHMT_POOL, SHMT_NAMED}) {
    for (void* given : {stream, static_cast<void*>(nullptr)}) {
      fill(buffer, ++value, stream);
      client.put("put", {{"x", SHMT_UINT8, {kBytes}, buffer, kBytes, true}},
                 {.placement = placement, .cuda_stream = given});
      CHECK(all_are(content_of(client.take("put")["x"]), value));
    }
  }
}

TEST_CASE_FIXTURE(Gpu, "a copy to a device follows the stream's work and is done when it returns") {
  uint8_t value = 0;
  for (const shmt_placement placement : {SHMT_CUDA, SHMT_POOL, SHMT_NAMED}) {
    for (void* given : {stream, static_cast<void*>(nullptr)}) {
      put_filled("copy", ++value, placement);
      const Tensor tensor = client.take("copy")["x"];
      fill(buffer, 99, stream);
      tensor.copy_to_device(buffer, kBytes, given);
      CHECK(all_are(peek(buffer), value));
      driver("cuCtxSynchronize");
      CHECK(all_are(peek(buffer), value));
    }
  }
}

TEST_CASE_FIXTURE(Gpu, "a seal waits for queued writes") {
  uint8_t value = 20;
  for (void* given : {stream, static_cast<void*>(nullptr)}) {
    Draft draft = create("sealed");
    fill(draft["x"].cuda_pointer(given).address, ++value, stream);
    draft.seal();
    CHECK(all_are(content_of(client.take("sealed")["x"]), value));
    CHECK_THROWS_AS(draft["x"].cuda_pointer(), InvalidArgument);
  }
}

TEST_CASE_FIXTURE(Gpu, "a seal on another thread waits for the writer's per-thread stream") {
  void* const per_thread = reinterpret_cast<void*>(2);
  Draft draft = create("sealed");
  void* address = draft["x"].cuda_pointer(per_thread).address;
  fill(address, 30, per_thread);
  std::thread([&] { draft.seal(); }).join();
  CHECK(all_are(peek(address), 30));
}

TEST_CASE_FIXTURE(Gpu, "a stream may be destroyed once the seal has waited for it") {
  {
    Draft draft = create("sealed");
    fill(draft["x"].cuda_pointer(stream).address, 31, stream);
    draft.seal();
    driver("cuStreamDestroy_v2", stream);
  }
  CHECK(all_are(content_of(client.get("sealed")["x"]), 31));
}

TEST_CASE_FIXTURE(Gpu, "an aborted draft's writes do not land in the next object") {
  void* address = nullptr;
  {
    const Draft draft = create("aborted");
    address = draft["x"].cuda_pointer(stream).address;
    fill(address, 40, stream);
  }
  client.stats();  // makes the daemon collect what has been released
  put_filled("next", 41, SHMT_CUDA);
  driver("cuCtxSynchronize");
  const Tensor next = client.get("next")["x"];
  REQUIRE(next.cuda_pointer().address == address);
  CHECK(all_are(content_of(next), 41));
}

TEST_CASE_FIXTURE(Gpu, "a release waits for queued reads") {
  uint8_t value = 50;
  for (void* given : {stream, static_cast<void*>(nullptr)}) {
    put_filled("read", ++value, SHMT_CUDA);
    {
      const Tensor tensor = client.take("read")["x"];
      const DevicePointer pointer = tensor.cuda_pointer(given);
      CHECK(pointer.device == 0);
      delay(stream);
      driver("cuMemcpyAsync", buffer, pointer.address, kBytes, stream);
    }
    CHECK(all_are(peek(buffer), value));
  }
}

TEST_CASE_FIXTURE(Gpu, "a view's memory is not reused before its queued reads") {
  put_filled("view", 55, SHMT_CUDA);
  {
    const Tensor tensor = client.take("view")["x"];
    const DevicePointer pointer = tensor.cuda_view(stream);
    delay(stream);
    driver("cuMemcpyAsync", buffer, pointer.address, kBytes, stream);
  }
  client.stats();
  put_filled("next", 56, SHMT_CUDA);
  driver("cuStreamSynchronize", stream);
  CHECK(all_are(peek(buffer), 55));
}

TEST_CASE_FIXTURE(Gpu, "calls need no current context and leave none") {
  fill(buffer, 60, stream);
  int popped = 0;
  std::thread([&] {
    client.put("bare", {{"x", SHMT_UINT8, {kBytes}, buffer, kBytes, true}}, {.placement = SHMT_CUDA});
    void* left = nullptr;
    popped = try_driver("cuCtxPopCurrent_v2", &left);
  }).join();
  CHECK(popped != 0);
  CHECK(all_are(content_of(client.get("bare")["x"]), 60));
}

TEST_CASE_FIXTURE(Gpu, "mistakes are refused") {
  std::vector<uint8_t> host(kBytes);
  put_filled("device", 1, SHMT_CUDA);
  put_filled("host", 1, SHMT_POOL);
  const Tensor tensor = client.get("device")["x"];
  CHECK_THROWS_AS(tensor.bytes(), InvalidArgument);
  CHECK_THROWS_AS(tensor.copy_to_device(buffer, kBytes - 1), InvalidArgument);
  CHECK_THROWS_AS(tensor.copy_to_device(host.data(), kBytes), InvalidArgument);
  CHECK_THROWS_AS(client.get("host")["x"].cuda_pointer(), InvalidArgument);
  CHECK_THROWS_AS(client.put("lie", {{"x", SHMT_UINT8, {kBytes}, host.data(), kBytes, true}}),
                  InvalidArgument);
  CHECK_FALSE(client.contains("lie"));
  CHECK_THROWS_AS(client.create_stream("rows", {4}, SHMT_UINT8, 4, {.placement = SHMT_CUDA}), Error);
}

TEST_CASE_FIXTURE(Gpu, "in C a device tensor has no host pointer, and outlasts its client") {
  put_filled("plain", 70, SHMT_CUDA);
  shmt_client* plain = nullptr;
  shmt_object* object = nullptr;
  REQUIRE(shmt_connect(nullptr, nullptr, &plain) == SHMT_OK);
  REQUIRE(shmt_get(plain, "plain", 0, &object) == SHMT_OK);
  shmt_disconnect(plain);
  shmt_tensor tensor{};
  REQUIRE(shmt_object_tensor(object, 0, &tensor) == SHMT_OK);
  CHECK(tensor.data == nullptr);
  CHECK(tensor.on_device == 1);
  void* address = nullptr;
  REQUIRE(shmt_object_cuda_pointer(object, 0, stream, &address, nullptr) == SHMT_OK);
  CHECK(all_are(peek(address), 70));
  shmt_object_release(object);
}
