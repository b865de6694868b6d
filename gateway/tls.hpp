// TLS 1.3 with the secret as its pre-shared key, and no certificates. The handshake shows each side that the
// other knows the secret. It also agrees on fresh keys, so a secret that leaks later opens no recording.
#pragma once

#include <openssl/ssl.h>

#include <array>
#include <string>

#include "libshm/base/owned.hpp"
#include "libshm/remote/byte_stream.hpp"

namespace shmt::gateway {

enum class Side { kCaller, kListener };

// Any thread may use it.
class TlsContext {
 public:
  using Key = std::array<unsigned char, 32>;

  explicit TlsContext(const std::string& secret);
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;

  SSL_CTX* get() const { return context_.get(); }

 private:
  Key key_{};
  Owned<SSL_CTX, SSL_CTX_free> context_;
};

class TlsStream : public ByteStream {
 public:
  TlsStream(int socket, const TlsContext& context, Side side);

  // Goes on with the handshake as far as it can without blocking, and says whether that is over. Throws
  // PermissionDenied if the peer has not proved the secret, and Unavailable if it has gone.
  bool shake_hands();

  ssize_t send_some(std::string_view bytes) override;
  // Throws Unavailable for bytes that were changed on the way.
  ssize_t receive_some(std::span<char> room) override;
  bool has_more() const override { return !needs_more_ && SSL_has_pending(ssl_.get()) != 0; }

 private:
  // OpenSSL reads from the socket through this, and writes to `unsent_`.
  static const BIO_METHOD* socket_method();
  void encrypt(std::string_view bytes);
  // False if the peer has gone.
  bool flush();

  Owned<SSL, SSL_free> ssl_;
  std::string unsent_;
  size_t flushed_bytes_ = 0;  // of `unsent_`
  size_t taken_bytes_ = 0;    // how many of the caller's bytes `unsent_` holds
  uint64_t bytes_under_key_ = 0;
  bool is_closed_ = false;
  bool needs_more_ = false;  // what OpenSSL has read is no whole record
};

}  // namespace shmt::gateway
