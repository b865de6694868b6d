// Who may publish under a key, and what must give way for it. Every object passes here when it is published.
#pragma once

#include "daemon/store/lifetime.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {

// Throws unless the key is one that this writer may use with this rule.
void check_key_fits_rule(std::string_view key, KeyRule rule, const Sender& writer);

class KeyRules {
 public:
  KeyRules(const Registry& registry, Lifetime& lifetime) : registry_(registry), lifetime_(lifetime) {}

  // Returns the object that the publish replaces. Throws AlreadyExists or PermissionDenied. It may sweep.
  std::optional<uint64_t> check_publish(std::string_view key, KeyRule rule, const Sender& writer) {
    return check(key, rule, writer, &Registry::published_id);
  }
  // The same ahead of time, and against other drafts too, so that two writers learn of each other at the
  // start. Takers of one remote object all go on, so that one that is stopped holds up no other.
  void check_claim(std::string_view key, KeyRule rule, const Sender& writer) {
    check(key, rule, writer, rule == KeyRule::kReceipt ? &Registry::published_id : &Registry::live_id);
  }

 private:
  using FindHolder = std::optional<uint64_t> (Registry::*)(std::string_view) const;

  std::optional<uint64_t> check(std::string_view key, KeyRule rule, const Sender& writer, FindHolder find);

  const Registry& registry_;
  Lifetime& lifetime_;
};

}  // namespace shmt
