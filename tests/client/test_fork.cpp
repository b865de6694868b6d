#include <atomic>

#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

TEST_CASE_FIXTURE(Connected, "the parent's release does not free the child's view") {
  put_pattern(client, "a", 1, kMiBWords);
  std::optional<Tensor> tensor = client.take("a")["x"];
  const Gate overwritten;
  const pid_t child = in_child([&] { return overwritten.pass() && is_pattern(tensor->view<int64_t>(), 1); });
  tensor.reset();
  overwrite_free_memory();
  CHECK(stat("ended_objects") == 1);
  overwritten.open();
  CHECK(wait_status(child) == 0);
  CHECK(stat("reserved_bytes") == 0);
}

TEST_CASE_FIXTURE(Connected, "the child's release does not free the parent's view") {
  put_pattern(client, "a", 1, kMiBWords);
  std::optional<Tensor> tensor = client.take("a")["x"];
  CHECK(wait_status(in_child([&] {
          tensor.reset();
          put_pattern(client, "from the child", 2, 10);
          return true;
        })) == 0);
  overwrite_free_memory();
  CHECK(is_pattern(tensor->view<int64_t>(), 1));
  CHECK(is_pattern(client.get("from the child")["x"].view<int64_t>(), 2));
}

TEST_CASE_FIXTURE(Connected, "a child does not keep its dead parent's leases and drafts alive") {
  put_pattern(client, "a", 1, 10);
  const Gate finish, finished;
  const pid_t parent = in_child([&] {
    client.contains("a");
    in_child([&] { return finish.pass() && finished.open(); });
    const Object held = client.take("a");
    const Draft draft = client.create("draft", words_spec(10));
    return raise(SIGKILL) == 0;
  });
  wait_status(parent);
  CHECK(eventually([&] { return stat("reserved_bytes") == 0; }));  // once the child has run its fork handler
  finish.open();
  finished.pass();
}

TEST_CASE_FIXTURE(Connected, "a child can neither write, seal nor abort its parent's draft or stream") {
  std::optional<Draft> draft = client.create("a", words_spec(100));
  std::optional<Stream> stream = client.create_stream("s", {}, SHMT_INT64, 4);
  const auto values = (*draft)["x"].view<int64_t>();
  std::ranges::copy(pattern(1, 100), values.begin());
  const auto is_refused = [](const auto& call) {
    try {
      call();
      return false;
    } catch (const InvalidArgument&) {
      return true;
    }
  };
  CHECK(wait_status(in_child([&] {
          std::ranges::fill(values, 0);
          const bool refused =
              is_refused([&] { draft->seal(); }) && is_refused([&] { stream->append(values.data(), 8); });
          draft.reset();
          stream.reset();
          return refused;
        })) == 0);
  draft->seal();
  stream->end();
  CHECK(is_pattern(client.get("a")["x"].view<int64_t>(), 1));
  CHECK(client.get("s")["rows"].nbytes() == 0);
}

TEST_CASE_FIXTURE(Connected, "with no daemon at the fork, the child's views fault rather than go stale") {
  put_pattern(client, "a", 1, 10);
  const Client impatient(daemon.socket(), 0.05);
  const Object object = impatient.get("a");
  const auto values = object["x"].view<int64_t>();
  daemon.stop(SIGKILL);
  const Gate restarted;
  const pid_t child = in_child([&] {
    std::array<int, 2> ends{};
    const bool faults = pipe(ends.data()) == 0 && write(ends[1], values.data(), 8) < 0 && errno == EFAULT;
    try {
      return object["x"].nbytes() == 0;
    } catch (const Unavailable&) {
      return faults && restarted.pass() && is_pattern(client.get("a")["x"].view<int64_t>(), 1);
    }
  });
  daemon.start();
  restarted.open();
  CHECK(wait_status(child) == 0);
  CHECK(is_pattern(values, 1));
}

TEST_CASE_FIXTURE(Connected,
                  "a process that closes the client's descriptors gets errors, not unleased views") {
  put_pattern(client, "a", 1, 10);
  const Gate closed, noticed;
  const pid_t child = in_child([&] {
    const Client own = daemon.client();
    for (int fd = 3; fd < 256; ++fd) {
      if (lseek(fd, 0, SEEK_CUR) >= 0) close(fd);  // all but the gates and sockets
    }
    try {
      return closed.open() && noticed.pass() && own.get("a").size() == 0;
    } catch (const Unavailable&) {
      return true;
    }
  });
  closed.pass();
  client.stats();
  noticed.open();
  CHECK(wait_status(child) == 0);
}

// The sanitizers' own allocators are not safe across such a fork.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

TEST_CASE_FIXTURE(Connected,
                  "forking while other threads use the client (skipped under sanitizers, which hang)" *
                      doctest::skip(kSanitized)) {
  put_pattern(client, "a", 1, 10);
  std::atomic<bool> stop = false;
  const auto use = [&](const std::string& key) {
    put_pattern(client, key, 2, 10);
    return is_pattern(client.take(key)["x"].view<int64_t>(), 2) &&
           is_pattern(client.get("a")["x"].view<int64_t>(), 1);
  };
  std::thread busy([&] {
    while (!stop) use("thread");
  });
  for (int i = 0; i < 50; ++i) CHECK(wait_status(in_child([&] { return use("child"); })) == 0);
  stop = true;
  busy.join();
}
