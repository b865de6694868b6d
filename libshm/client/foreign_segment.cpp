#include "libshm/client/foreign_segment.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

void check_size(const std::string& name, uint64_t has, uint64_t needs) {
  if (has < needs) {
    fail(SHMT_INVALID_ARGUMENT, "segment {} has {} bytes, but the shape needs {}", quote(name), has, needs);
  }
}

}  // namespace

// Not through a mapping: this is faster for one pass, and the owner's truncate cannot raise SIGBUS.
void read_foreign_segment(const std::string& name, std::span<std::byte> buffer) {
  check_size(name, read_at(open_segment(name, Access::kRead).get(), buffer, 0), buffer.size());
}

Mapping map_foreign_segment(const std::string& name, size_t bytes) {
  const UniqueFd segment = open_segment(name, Access::kRead);
  check_size(name, file_size(segment.get()), bytes);
  return {segment.get(), Access::kRead, 0, std::max<size_t>(bytes, 1)};
}

}  // namespace shmt
