// Identifies a file's content, and checks that it does not change while it is read. These calls can block.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "features/recipe/known_files.hpp"

namespace shmt {

struct SourceIdentity {
  // The SHA-256 of the content; or, for a large file whose status vouches for its content, its mount and that
  // status.
  std::string name;
  // The device, inode, size and times, if any change of the content will change them. Otherwise empty.
  std::string status;
};

struct FeatureKind;

// Throws InvalidArgument unless `fd` is a regular file that is open for reading, BadMedia if it is too
// large for its kind, and PermissionDenied if its file system serves only another user. With `notes_digest`,
// a sealed file is also made known by its BLAKE3.
SourceIdentity identify_source(int fd, KnownFiles& known, const FeatureKind& kind,
                               const std::stop_token& stop, bool notes_digest = false);
// Of the sealed file that was noted with this BLAKE3.
std::optional<SourceIdentity> identify_digest(const std::string& digest, const KnownFiles& known);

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
