// Hashes, as lower-case hexadecimal digits.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace shmt {

class Digest {
 public:
  enum class Algorithm { kSha1, kSha256 };

  // Throws Unsupported if the system's OpenSSL does not offer it.
  explicit Digest(Algorithm algorithm);

  Digest& add(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

inline std::string sha1(std::string_view bytes) {
  return Digest(Digest::Algorithm::kSha1).add(bytes).finish();
}
inline std::string sha256(std::string_view bytes) {
  return Digest(Digest::Algorithm::kSha256).add(bytes).finish();
}

// 128 bits that tell whether a file has changed, at several times the speed of SHA-256. Equal ones can be
// made on purpose, so it must never be used to look a file up among others.
std::string file_checksum(int fd);

}  // namespace shmt
