#include "files/digest.hpp"

#include <openssl/evp.h>

#include <array>
#include <span>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

constexpr std::array kDigestNames{"SHA1", "SHA256"};

// Fetched once, because that costs more than hashing a path. Never freed: a thread may still be hashing when
// the process exits.
const EVP_MD* fetched(Digest::Algorithm algorithm) {
  static const auto all = [] {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    return std::array{EVP_MD_fetch(nullptr, kDigestNames[0], nullptr),
                      EVP_MD_fetch(nullptr, kDigestNames[1], nullptr)};
  }();
  return all.at(static_cast<size_t>(algorithm));
}

std::string hex_of(std::span<const unsigned char> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex;
}

}  // namespace

Digest::Digest(Algorithm algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), fetched(algorithm), nullptr) != 1) {
    fail(SHMT_UNSUPPORTED, "this system's OpenSSL does not offer {}",
         kDigestNames.at(static_cast<size_t>(algorithm)));
  }
}

Digest& Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  return hex_of({digest.data(), size});
}

// GMAC with a key and a nonce of zeros, which is the fastest sum of that width in OpenSSL.
std::string file_checksum(int fd) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free);
  const auto check = [](int result) {
    if (result != 1) fail(SHMT_UNSUPPORTED, "this system's OpenSSL does not offer AES-128-GCM");
  };
  std::array<unsigned char, 16> sum{};
  check(EVP_EncryptInit_ex(context.get(), EVP_aes_128_gcm(), nullptr, sum.data(), sum.data()));
  std::array<unsigned char, 64 * kKiB> block;
  int unused = 0;
  // Up to the size at the start, or a file that keeps growing would never be done.
  for (uint64_t offset = 0, size = file_size(fd); offset < size; offset += block.size()) {
    const auto count = static_cast<int>(read_at(fd, std::as_writable_bytes(std::span(block)), offset));
    check(EVP_EncryptUpdate(context.get(), nullptr, &unused, block.data(), count));
  }
  check(EVP_EncryptFinal_ex(context.get(), block.data(), &unused));
  check(EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, sum.size(), sum.data()));
  return hex_of(sum);
}

}  // namespace shmt
