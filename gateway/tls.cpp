#include "gateway/tls.hpp"

#include <openssl/err.h>
#include <openssl/evp.h>

#include <utility>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt::gateway {
namespace {

// Its hash is that of the key. Processors with AES instructions run no other suite faster.
constexpr const char* kSuite = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> kSuiteNumber{0x13, 0x01};
constexpr std::string_view kKeyName = "shm-gateway";
// A write for each record of 16 KiB would cost more than encrypting it.
constexpr size_t kBytesPerWrite = 256 * kKiB;
// AES-GCM bounds what one key may encrypt (RFC 8446, section 5.5), and OpenSSL leaves that to its caller.
constexpr uint64_t kBytesPerKey = kGiB;

const char* last_reason() {
  const char* const reason = ERR_reason_error_string(ERR_get_error());
  return reason != nullptr ? reason : "no reason is known";
}

void check_openssl(bool has_worked, const char* what) {
  if (!has_worked) fail(SHMT_UNAVAILABLE, "OpenSSL cannot {}: {}", what, last_reason());
}

// OpenSSL takes a pre-shared key in the form of a session to resume.
int give_key(SSL* ssl, SSL_SESSION** given) {
  const auto& key = *static_cast<const TlsContext::Key*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
  Owned<SSL_SESSION, SSL_SESSION_free> session(SSL_SESSION_new());
  const SSL_CIPHER* const suite = SSL_CIPHER_find(ssl, kSuiteNumber.data());
  if (!session || suite == nullptr ||
      SSL_SESSION_set1_master_key(session.get(), key.data(), key.size()) != 1 ||
      SSL_SESSION_set_cipher(session.get(), suite) != 1 ||
      SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) != 1) {
    return 0;
  }
  *given = session.release();
  return 1;
}

int give_callers_key(SSL* ssl, const EVP_MD*, const unsigned char** name, size_t* size, SSL_SESSION** given) {
  *name = reinterpret_cast<const unsigned char*>(kKeyName.data());
  *size = kKeyName.size();
  return give_key(ssl, given);
}

int give_listeners_key(SSL* ssl, const unsigned char*, size_t, SSL_SESSION** given) {
  return give_key(ssl, given);
}

}  // namespace

TlsContext::TlsContext(const std::string& secret) : context_(SSL_CTX_new(TLS_method())) {
  SSL_CTX* const context = context_.get();
  check_openssl(
      context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_ciphersuites(context, kSuite) == 1 &&
          EVP_Digest(secret.data(), secret.size(), key_.data(), nullptr, EVP_sha256(), nullptr) == 1,
      "use TLS 1.3 with AES-GCM and SHA-256");
  SSL_CTX_set_app_data(context, &key_);
  SSL_CTX_set_psk_use_session_callback(context, give_callers_key);
  SSL_CTX_set_psk_find_session_callback(context, give_listeners_key);
  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);  // whatever the system's settings say
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_read_ahead(context, 1);
}

const BIO_METHOD* TlsStream::socket_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "gateway");
    check_openssl(made != nullptr, "use a socket");
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      static_cast<TlsStream*>(BIO_get_data(bio))->unsent_.append(bytes, size);
      return size;
    });
    BIO_meth_set_read(made, [](BIO* bio, char* room, int size) {
      TlsStream& self = *static_cast<TlsStream*>(BIO_get_data(bio));
      const ssize_t count = self.ByteStream::receive_some({room, static_cast<size_t>(size)});
      self.is_closed_ = count < 0;
      BIO_clear_retry_flags(bio);
      if (count == 0) BIO_set_retry_read(bio);
      return count > 0 ? static_cast<int>(count) : -1;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return long{command == BIO_CTRL_FLUSH}; });
    return made;
  }();
  return method;
}

TlsStream::TlsStream(int socket, const TlsContext& context, Side side)
    : ByteStream(socket), ssl_(SSL_new(context.get())) {
  BIO* const bio = ssl_ ? BIO_new(socket_method()) : nullptr;
  check_openssl(bio != nullptr, "start a connection");
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  if (side == Side::kListener) {
    SSL_set_accept_state(ssl_.get());
  } else {
    // No authority is trusted, so a listener that shows a certificate in place of the key is refused.
    SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(ssl_.get());
  }
}

bool TlsStream::shake_hands() {
  ERR_clear_error();
  const int outcome = SSL_get_error(ssl_.get(), SSL_do_handshake(ssl_.get()));
  flush();  // an alert too
  if (outcome == SSL_ERROR_WANT_READ) return false;
  if (outcome == SSL_ERROR_NONE && SSL_session_reused(ssl_.get()) == 1) return true;
  if (is_closed_)
    fail(SHMT_UNAVAILABLE, "the other end hung up in the TLS handshake (is it shm-gateway {}?)",
         SHMT_VERSION);
  fail(SHMT_PERMISSION_DENIED,
       "the two gateways have different secrets (see --secret-file), or one is not shm-gateway {}: {}",
       SHMT_VERSION, last_reason());
}

void TlsStream::encrypt(std::string_view bytes) {
  ERR_clear_error();
  if (bytes_under_key_ >= kBytesPerKey) {
    check_openssl(SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1, "change its key");
    bytes_under_key_ = 0;
  }
  check_openssl(SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &taken_bytes_) == 1, "encrypt");
  bytes_under_key_ += taken_bytes_;
}

bool TlsStream::flush() {
  if (unsent_.empty()) return true;
  const ssize_t sent = ByteStream::send_some(std::string_view(unsent_).substr(flushed_bytes_));
  if (sent < 0) return false;
  flushed_bytes_ += static_cast<size_t>(sent);
  if (flushed_bytes_ == unsent_.size()) unsent_.erase(0, std::exchange(flushed_bytes_, 0));
  return true;
}

ssize_t TlsStream::send_some(std::string_view bytes) {
  if (is_closed_) return -1;
  if (taken_bytes_ == 0) encrypt(bytes.substr(0, kBytesPerWrite));
  if (!flush()) return -1;
  return unsent_.empty() ? static_cast<ssize_t>(std::exchange(taken_bytes_, 0)) : 0;
}

ssize_t TlsStream::receive_some(std::span<char> room) {
  size_t count = 0;
  ERR_clear_error();
  const int outcome = SSL_get_error(ssl_.get(), SSL_read_ex(ssl_.get(), room.data(), room.size(), &count));
  needs_more_ = outcome != SSL_ERROR_NONE;
  if (outcome == SSL_ERROR_NONE || outcome == SSL_ERROR_WANT_READ) return static_cast<ssize_t>(count);
  if (is_closed_ || outcome == SSL_ERROR_ZERO_RETURN) return -1;
  fail(SHMT_UNAVAILABLE, "bytes between the gateways were damaged or changed on the way: {}", last_reason());
}

}  // namespace shmt::gateway
