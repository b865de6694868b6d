#include "files/digest.hpp"

#include <openssl/evp.h>

#include <array>

#include "libshm/base/error.hpp"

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
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += {kDigits[digest[i] >> 4], kDigits[digest[i] & 15]};
  return hex;
}

}  // namespace shmt
