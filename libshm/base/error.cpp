#include "libshm/base/error.hpp"

#include <fmt/format.h>

#include <system_error>

namespace shmt {
namespace {

shmt_status status_of_errno(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR:
      return SHMT_NOT_FOUND;
    case EEXIST:
      return SHMT_ALREADY_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS:
      return SHMT_PERMISSION_DENIED;
    case ENOSPC:
    case EDQUOT:
      return SHMT_FULL;
    case EBADF:
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return SHMT_INVALID_ARGUMENT;
    default:
      return SHMT_UNAVAILABLE;
  }
}

}  // namespace

std::string vtext(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

void throw_system_error(int number, const std::string& what) {
  throw Error(status_of_errno(number), what + ": " + std::generic_category().message(number));
}

}  // namespace shmt
