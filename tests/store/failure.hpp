#pragma once

#include <functional>
#include <optional>

#include "libshm/base/error.hpp"

namespace shmt {

// What the call throws, if it does.
inline std::optional<Error> thrown_by(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

inline Error failure_of(const std::function<void()>& call) { return thrown_by(call).value(); }

inline shmt_status status_of(const std::function<void()>& call) {
  const auto error = thrown_by(call);
  return error ? error->status() : SHMT_OK;
}

}  // namespace shmt
