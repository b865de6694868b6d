#pragma once

#include <functional>

#include "libshm/format/error.hpp"

namespace shmt {

// What the call throws; SHMT_OK if it does not.
inline Error failure_of(const std::function<void()>& call) {
  try {
    call();
    return {SHMT_OK, ""};
  } catch (const Error& error) {
    return error;
  }
}

inline shmt_status status_of(const std::function<void()>& call) { return failure_of(call).status(); }

}  // namespace shmt
