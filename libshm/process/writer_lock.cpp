#include "libshm/process/writer_lock.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/layout.hpp"
#include "libshm/format/segment.hpp"
#include "libshm/process/fork.hpp"

namespace shmt {
namespace {

// A mapping keeps the locked file open. Unlike a descriptor, it is not closed by a program that tidies up.
struct WriterLock {
  std::string path;
  uint64_t number;
  void* mapping;
};

WriterLock lock_new_number(const std::string& name) {
  const UniqueFd segment = open_segment(name, Access::kRead);
  const uint64_t number = 1 + random_u64() % kMaxWriter;
  lock_byte(segment.get(), number);
  void* const mapping = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, segment.get(), 0);
  if (mapping == MAP_FAILED || madvise(mapping, 1, MADV_DONTFORK) != 0) fail_errno("cannot map a segment");
  return {segment_path(name), number, mapping};
}

}  // namespace

uint64_t writer_number(const SegmentNames& names) {
  const std::lock_guard no_fork(process_mutex());
  // By the instances' prefixes. Never destroyed, since a put may come during the exit.
  static auto& locks = *new std::map<std::string, WriterLock>;
  static uint64_t depth = 0;
  if (std::exchange(depth, fork_depth()) != fork_depth()) locks.clear();  // the mappings were the parent's
  if (const auto found = locks.find(names.prefix); found != locks.end()) return found->second.number;

  std::erase_if(locks, [](const auto& lock) {
    const bool is_purged = access(lock.second.path.c_str(), F_OK) != 0 && errno == ENOENT;
    return is_purged && munmap(lock.second.mapping, 1) == 0;
  });
  return locks.emplace(names.prefix, lock_new_number(names.writers())).first->second.number;
}

}  // namespace shmt
