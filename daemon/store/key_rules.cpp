#include "daemon/store/key_rules.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

bool key_fits_rule(std::string_view key, KeyRule rule, const Sender& writer) {
  switch (rule) {
    case KeyRule::kMustBeFree:
    case KeyRule::kMayReplace:
      return !key.starts_with('@');
    case KeyRule::kDaemons:
      return key.starts_with('@') && writer.is_daemon;
    case KeyRule::kPrivate:
      return key.starts_with(kFetchedPrefix);
    case KeyRule::kReceipt:
      return key.starts_with(kReceiptPrefix);
  }
  fail(SHMT_INVALID_ARGUMENT, "{} is not a rule for a key", static_cast<int>(rule));
}

}  // namespace

void check_key_fits_rule(std::string_view key, KeyRule rule, const Sender& writer) {
  if (!writer.is_daemon) check_key(key);  // its own may be a prefix and a longest key
  if (key_fits_rule(key, rule, writer)) return;
  fail(SHMT_PERMISSION_DENIED, "cannot write {}: keys that start with @ are kept for computed features",
       quote(key));
}

std::optional<uint64_t> KeyRules::check(std::string_view key, KeyRule rule, const Sender& writer,
                                        FindHolder find) {
  check_key_fits_rule(key, rule, writer);
  auto holder = (registry_.*find)(key);
  const bool may_replace = rule == KeyRule::kMayReplace || rule == KeyRule::kDaemons;
  if (holder && may_replace && registry_.entry(*holder).kind != Kind::kQueue) {
    writer.check_may_change(registry_, *holder);
    return holder;
  }
  // Its writer may have died, or its time run out, since the last sweep.
  if (holder && (registry_.state(*holder) != State::kSealed || lifetime_.any_expired())) {
    lifetime_.sweep();
    holder = (registry_.*find)(key);
  }
  if (holder)
    fail(SHMT_ALREADY_EXISTS, "object {} exists already (remove it, or use another key)", quote(key));
  return std::nullopt;
}

}  // namespace shmt
