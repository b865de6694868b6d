#pragma once

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

// For CLI11's failure_message(), whose default repeats the user's arguments as they are.
inline constexpr auto describe_usage_error = [](const auto* app, const auto& error) {
  return text("{}: {} (see --help)\n", app->get_name(), abridged(error.what()));
};

}  // namespace shmt
