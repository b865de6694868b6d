// The one exception type used inside the project. It crosses the wire and the C ABI as a status and a text.
#pragma once

#include <fmt/core.h>
#include <shmtensor/shmtensor.h>

#include <cerrno>
#include <stdexcept>
#include <string>

namespace shmt {

class Error : public std::runtime_error {
 public:
  Error(shmt_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  shmt_status status() const { return status_; }

 private:
  shmt_status status_;
};

// Out of line, so that fmt's formatting code is compiled once.
std::string vtext(fmt::string_view pattern, fmt::format_args args);
[[noreturn]] void throw_system_error(int number, const std::string& what);

template <typename... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... args) {
  return vtext(pattern, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void fail(shmt_status status, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Error(status, vtext(pattern, fmt::make_format_args(args...)));
}

// Throws "WHAT: REASON" with the status that fits errno.
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> pattern, Args&&... args) {
  const int number = errno;
  throw_system_error(number, vtext(pattern, fmt::make_format_args(args...)));
}

}  // namespace shmt
