// What the kernel can tell about whether a file's status will show a change of its content. These calls can
// block.
//
// A write through a shared mapping moves the file's times only if it causes a page fault: at a mapping's
// first write to a page, and at the first one after that page was written back.
#pragma once

#include <cstdint>

namespace shmt {

enum class FileSystem : uint8_t {
  kMemory,   // nothing is written back, and a page that was read first is written with no fault
  kLocal,    // this kernel sees every write, and keeps a change time that no program can set
  kOverlay,  // as a rule over a local one, but a mapping belongs to the file underneath
  kOther,    // its times may be a server's, an image's, or made up
};

FileSystem file_system_of(int fd);

// An id that no other mount gets until the next boot; 0 before Linux 6.8. It also makes the kernel ask the
// file's server, if there is one, for its present status.
uint64_t unique_mount_id(int fd);

enum class Writers : uint8_t { kNone, kSome, kUnknown };

// Whether anybody has a local file open for writing, or mapped so. The kernel tells only the file's owner.
Writers writers_of(int fd);

// Waits until the file has no dirty page, so that any further write causes a fault. False if that failed.
bool write_back(int fd, FileSystem system);

}  // namespace shmt
