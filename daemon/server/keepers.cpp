#include "daemon/server/keepers.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "libshm/base/system.hpp"

namespace shmt {
namespace {

constexpr size_t kMaxKeepers = 256;

}  // namespace

bool shows_a_live_process(int stat_file) {
  std::array<char, 256> buffer{};
  const ssize_t length = pread(stat_file, buffer.data(), buffer.size(), 0);
  const std::string_view fields(buffer.data(), static_cast<size_t>(std::max<ssize_t>(length, 0)));
  const size_t name_end = fields.rfind(") ");
  if (name_end == std::string_view::npos) return false;
  const std::string_view state = fields.substr(name_end + 2, 1);
  return state != "Z" && state != "X";
}

void Keepers::add(const Request& request) {
  // An on-demand daemon is one user's, and a look at a stranger's file could block.
  if (request.peer.uid != geteuid()) return;
  struct statfs system {};
  if (!request.fd || fstatfs(request.fd->get(), &system) != 0 || system.f_type != PROC_SUPER_MAGIC)
    fail(SHMT_INVALID_ARGUMENT, "the request needs a descriptor of a process's stat file");
  forget_ended();
  const struct stat status = file_status(request.fd->get());
  const std::pair file{status.st_dev, status.st_ino};
  if (stat_files_.size() == kMaxKeepers && !stat_files_.contains(file))
    fail(SHMT_FULL, "{} processes keep the daemon already", kMaxKeepers);
  stat_files_.try_emplace(file, request.fd);
}

bool Keepers::any_alive() {
  forget_ended();
  return !stat_files_.empty();
}

void Keepers::forget_ended() {
  std::erase_if(stat_files_, [](const auto& keeper) { return !shows_a_live_process(keeper.second->get()); });
}

}  // namespace shmt
