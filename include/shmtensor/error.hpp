// The exceptions of client.hpp, one type for each status.
#pragma once

#include <shmtensor/shmtensor.h>

#include <stdexcept>
#include <string>

namespace shmtensor {

class Error : public std::runtime_error {
 public:
  Error(shmt_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  shmt_status status() const { return status_; }

 private:
  shmt_status status_;
};

template <shmt_status kStatus>
class ErrorOf : public Error {
 public:
  explicit ErrorOf(const std::string& message) : Error(kStatus, message) {}
};
using NotFound = ErrorOf<SHMT_NOT_FOUND>;
using AlreadyExists = ErrorOf<SHMT_ALREADY_EXISTS>;
using Full = ErrorOf<SHMT_FULL>;
using Timeout = ErrorOf<SHMT_TIMEOUT>;
using Aborted = ErrorOf<SHMT_ABORTED>;
using BadMedia = ErrorOf<SHMT_BAD_MEDIA>;
using InvalidArgument = ErrorOf<SHMT_INVALID_ARGUMENT>;
using PermissionDenied = ErrorOf<SHMT_PERMISSION_DENIED>;
using Unavailable = ErrorOf<SHMT_UNAVAILABLE>;
using Unsupported = ErrorOf<SHMT_UNSUPPORTED>;
using Interrupted = ErrorOf<SHMT_INTERRUPTED>;

namespace detail {

template <shmt_status kStatus = SHMT_INTERRUPTED>
[[noreturn]] void raise(shmt_status status) {
  if constexpr (kStatus == SHMT_OK) {
    throw Error(status, shmt_last_error());
  } else {
    if (status == kStatus) throw ErrorOf<kStatus>(shmt_last_error());
    raise<static_cast<shmt_status>(kStatus - 1)>(status);
  }
}

inline void check(shmt_status status) {
  if (status != SHMT_OK) raise(status);
}

// Calls a C function whose last argument is its output.
template <typename Output, typename Function, typename... Arguments>
Output output_of(Function function, Arguments... arguments) {
  Output output{};
  check(function(arguments..., &output));
  return output;
}

// The C API would take the text before a NUL for the whole, and so give another key's object.
inline const char* c_text(const std::string& text) {
  if (text.find('\0') != std::string::npos) throw InvalidArgument("a key, name or path cannot hold a NUL");
  return text.c_str();
}

}  // namespace detail

}  // namespace shmtensor
