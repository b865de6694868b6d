#include "libshm/format/names.hpp"

#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "libshm/base/error.hpp"
#include "libshm/format/layout.hpp"

namespace shmt {
namespace {

namespace fs = std::filesystem;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::optional<std::string> configured_socket_path(std::string_view given) {
  if (given.empty()) given = environment("SHMTENSOR_SOCKET");
  if (given.empty()) return std::nullopt;
  return fs::absolute(given);
}

std::string default_socket_path() {
  const std::string_view runtime = environment("XDG_RUNTIME_DIR");
  return runtime.empty() ? kServiceSocket : fs::path(runtime) / "shmtensor/default.sock";
}

std::string registry_link_path(const std::string& socket) { return socket + ".registry"; }

std::string socket_prefix(const std::string& socket) {
  return text("{}{:012x}.", kSegmentPrefix, hash_text(fs::weakly_canonical(socket).native(), 0) >> 16);
}

SegmentNames SegmentNames::of(const std::string& socket, uint64_t instance) {
  return {text("{}{:016x}", socket_prefix(socket), instance)};
}

std::optional<SegmentNames> SegmentNames::of_registry(std::string_view name) {
  const std::string suffix = SegmentNames{}.registry();
  if (!name.ends_with(suffix)) return std::nullopt;
  return SegmentNames{std::string(name.substr(0, name.size() - suffix.size()))};
}

std::string SegmentNames::spare_link(const std::string& name) const {
  return std::string(name).insert(prefix.rfind('.') + 1, "spare.") + ".link";
}

std::string SegmentNames::tensor(uint64_t id, size_t index) const {
  return text("{}{}.{}", tensors(), id, index);
}

std::optional<uint64_t> number_after(std::string_view name, std::string_view prefix) {
  uint64_t number = 0;
  if (!name.starts_with(prefix)) return std::nullopt;
  if (std::from_chars(name.begin() + prefix.size(), name.end(), number).ec != std::errc{})
    return std::nullopt;
  return number;
}

}  // namespace shmt
