// The C ABI's handles, and exceptions turned into statuses.
#pragma once

#include "libshm/api/c_arguments.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/client.hpp"
#include "libshm/client/stream.hpp"

struct shmt_client : shmt::Client {
  using shmt::Client::Client;
};
struct shmt_object : shmt::Object {
  explicit shmt_object(shmt::Object object) : shmt::Object(std::move(object)) {}
};
struct shmt_overlay : shmt::Overlay {
  using shmt::Overlay::Overlay;
};
struct shmt_draft : shmt::Draft {
  using shmt::Draft::Draft;
};
struct shmt_stream : shmt::StreamWriter {
  using shmt::StreamWriter::StreamWriter;
};
struct shmt_follower : shmt::Follower {
  using shmt::Follower::Follower;
};
struct shmt_segment {
  shmt::Mapping mapping;
};

#define REQUIRED(pointer) required(pointer, #pointer)

namespace shmt {

inline thread_local std::string last_error;

shmt_status guarded(const auto& operation) {
  try {
    operation();
    return SHMT_OK;
  } catch (const Error& error) {
    last_error = error.what();
    return error.status();
  } catch (const std::exception& error) {
    last_error = printable(error.what());
    return SHMT_UNAVAILABLE;
  }
}

// Checks the output before anything is done, so that a mistake has no effect.
template <typename T>
shmt_status guarded(T* output, const auto& produce) {
  return guarded([&] {
    required(output, "the output pointer");
    *output = produce();
  });
}

}  // namespace shmt
