// Identifies a file's content, and checks that it does not change while it is read. These calls can block.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

struct SourceIdentity {
  // The device, inode, size and change time; or the SHA-256 of the content, for a file so new that its status
  // could stay the same through a change.
  std::string name;
  // Of a probed file that is named by its content: its status when it was hashed.
  std::string probed_status;

  std::string whole() const { return name + probed_status; }
};

// What a probe has hashed a moment ago.
struct ProbedSource {
  SourceIdentity identity;
  std::shared_ptr<const UniqueFd> sealed;  // its bytes, if they cannot change
};

struct FeatureKind;

bool is_sealed(int fd);

// Throws InvalidArgument unless `fd` is a regular file that is open for reading, and BadMedia if it is too
// large for its kind.
SourceIdentity identify_source(int fd, std::span<const ProbedSource> probed, const FeatureKind& kind,
                               const std::stop_token& stop);

// The SHA-256 of the content, if the identity says it. Otherwise empty.
std::string content_named_by(const SourceIdentity& identity);
// The SHA-256 of a file that is named by its status; or empty, if it no longer has that status. `progress` is
// told the size of each piece, and may throw.
std::string hash_content(int fd, const SourceIdentity& identity,
                         const std::function<void(uint64_t)>& progress);

// Has `read` read the file, so that no mix of two versions is ever published. Where a rename leaves that in
// doubt, it reads a second time. `read` is told whether the file is still known to be as `identity` says,
// which may be empty. Returns whether it was that to the end. Throws BadMedia if the file has changed.
bool read_unchanged(int fd, const SourceIdentity& identity, bool for_probe,
                    const std::function<void(bool is_as_identified)>& read);

}  // namespace shmt
