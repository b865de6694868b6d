// Identifies a file's content, and checks that it does not change while it is read. These calls can block.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "features/recipe/known_files.hpp"
#include "libshm/base/unique_fd.hpp"

namespace shmt {

struct SourceIdentity {
  // The SHA-256 of the content; or, for a large file whose status vouches for its content, its mount and that
  // status.
  std::string name;
  // The device, inode, size and times, if any change of the content will change them. Otherwise empty.
  std::string status;
};

// Bytes that a probe has hashed a moment ago.
struct ProbedSource {
  std::string name;
  std::shared_ptr<const UniqueFd> sealed;
};

// What saves hashing a source again.
struct EarlierSources {
  std::vector<ProbedSource> probed;
  std::shared_ptr<KnownFiles> files = std::make_shared<KnownFiles>();
};

struct FeatureKind;

bool is_sealed(int fd);

// Throws InvalidArgument unless `fd` is a regular file that is open for reading, BadMedia if it is too
// large for its kind, and PermissionDenied if its file system serves only another user.
SourceIdentity identify_source(int fd, const EarlierSources& earlier, const FeatureKind& kind,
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
bool read_unchanged(int fd, const SourceIdentity& identity,
                    const std::function<void(bool is_as_identified)>& read);

}  // namespace shmt
