#include "gateway/secret.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/unique_fd.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::gateway {
namespace {

constexpr size_t kMaxSecretBytes = 4096;
constexpr size_t kAdvisedSecretBytes = 16;
constexpr const char* kWhiteSpace = " \t\r\n";
constexpr const char* kHowToMakeOne = "make one with: openssl rand -hex 32";

}  // namespace

std::string read_secret(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) fail_errno("cannot open the secret {}", quote(path));
  const struct stat status = file_status(file.get());
  if (!S_ISREG(status.st_mode))
    fail(SHMT_INVALID_ARGUMENT, "the secret {} is not a regular file", quote(path));
  std::string bytes(kMaxSecretBytes + 1, '\0');
  bytes.resize(read_at(file.get(), std::as_writable_bytes(std::span(bytes)), 0));
  if (bytes.size() > kMaxSecretBytes)
    fail(SHMT_INVALID_ARGUMENT, "the secret {} has over {} bytes ({})", quote(path), kMaxSecretBytes,
         kHowToMakeOne);
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  bytes.erase(bytes.find_last_not_of(kWhiteSpace) + 1).erase(0, bytes.find_first_not_of(kWhiteSpace));
  if (bytes.empty()) fail(SHMT_INVALID_ARGUMENT, "the secret {} is empty ({})", quote(path), kHowToMakeOne);
  if (bytes.size() < kAdvisedSecretBytes)
    spdlog::warn("the secret is short enough to be guessed ({})", kHowToMakeOne);
  if ((status.st_mode & S_IROTH) != 0) spdlog::warn("every user can read the secret {}", quote(path));
  return bytes;
}

}  // namespace shmt::gateway
