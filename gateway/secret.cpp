#include "gateway/secret.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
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

unsigned char* as_unsigned(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

}  // namespace

std::string new_nonce() {
  std::string nonce(kNonceBytes, '\0');
  if (RAND_bytes(as_unsigned(nonce), kNonceBytes) != 1)
    fail(SHMT_UNAVAILABLE, "OpenSSL has no random numbers");
  return nonce;
}

Secret::Secret(const std::string& path) : bytes_(kMaxSecretBytes + 1, '\0') {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) fail_errno("cannot open the secret {}", quote(path));
  const struct stat status = file_status(file.get());
  if (!S_ISREG(status.st_mode))
    fail(SHMT_INVALID_ARGUMENT, "the secret {} is not a regular file", quote(path));
  bytes_.resize(read_at(file.get(), std::as_writable_bytes(std::span(bytes_)), 0));
  if (bytes_.size() > kMaxSecretBytes)
    fail(SHMT_INVALID_ARGUMENT, "the secret {} has over {} bytes ({})", quote(path), kMaxSecretBytes,
         kHowToMakeOne);
  if (bytes_.starts_with(kByteOrderMark)) bytes_.erase(0, kByteOrderMark.size());
  bytes_.erase(bytes_.find_last_not_of(kWhiteSpace) + 1).erase(0, bytes_.find_first_not_of(kWhiteSpace));
  if (bytes_.empty()) fail(SHMT_INVALID_ARGUMENT, "the secret {} is empty ({})", quote(path), kHowToMakeOne);
  if (bytes_.size() < kAdvisedSecretBytes)
    spdlog::warn("the secret is short enough to be guessed ({})", kHowToMakeOne);
  if ((status.st_mode & S_IROTH) != 0) spdlog::warn("every user can read the secret {}", quote(path));
}

std::string Secret::proof(Side side, const Challenge& challenge) const {
  std::string message = text("shm-gateway 1 {}\n{}{}", side == Side::kCaller ? "caller" : "listener",
                             challenge.callers_nonce, challenge.listeners_nonce);
  std::string code(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  if (HMAC(EVP_sha256(), bytes_.data(), static_cast<int>(bytes_.size()), as_unsigned(message), message.size(),
           as_unsigned(code), &size) == nullptr) {
    fail(SHMT_UNSUPPORTED, "this system's OpenSSL does not offer HMAC with SHA-256");
  }
  return code.substr(0, size);
}

bool Secret::is_proof(std::string_view given, Side side, const Challenge& challenge) const {
  const std::string right = proof(side, challenge);
  return challenge.callers_nonce.size() == kNonceBytes && challenge.listeners_nonce.size() == kNonceBytes &&
         given.size() == right.size() && CRYPTO_memcmp(given.data(), right.data(), right.size()) == 0;
}

}  // namespace shmt::gateway
