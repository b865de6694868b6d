// The option `damaged`: what to do with a file of which content is missing, or had to be guessed.
#pragma once

#include <cstdint>
#include <string>

#include "libshm/base/error.hpp"

namespace shmt {

enum class Damaged : uint8_t { kRefuse, kUse };

// `what` says what is wrong, and how much. It comes back as a warning, or is thrown as BadMedia.
inline std::string warn_or_refuse(Damaged damaged, std::string what) {
  if (damaged == Damaged::kRefuse)
    fail(SHMT_BAD_MEDIA, R"({} (pass damaged="use" to take what can be read))", what);
  return what;
}

}  // namespace shmt
