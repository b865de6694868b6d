// What gateways prove to each other that they know. It never leaves this class.
#pragma once

#include <string>
#include <string_view>

namespace shmt::gateway {

// A proof counts for one side of one connection, so none can be played back or reflected.
struct Challenge {
  std::string callers_nonce;
  std::string listeners_nonce;
};
enum class Side { kCaller, kListener };

inline constexpr size_t kNonceBytes = 32;
std::string new_nonce();

class Secret {
 public:
  // A byte-order mark, and white space at either end, are not part of it.
  explicit Secret(const std::string& path);

  std::string proof(Side side, const Challenge& challenge) const;
  bool is_proof(std::string_view given, Side side, const Challenge& challenge) const;

 private:
  std::string bytes_;
};

}  // namespace shmt::gateway
