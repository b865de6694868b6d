#include "gateway/receipts.hpp"

#include "libshm/base/user_text.hpp"
#include "libshm/remote/receipt.hpp"

namespace shmt::gateway {
namespace {

constexpr std::chrono::milliseconds kFirstPause{50}, kLongestPause{5000};

}  // namespace

Confirm Receipts::confirmation_for(const Original& original) {
  gateway_.daemon.session()->notice_deletion();
  const std::shared_ptr<Session> session = gateway_.daemon.session();
  const auto receipt = session->registry().find(receipt_key(original));
  if (!receipt || receipt->state != State::kSealed) return {};
  return {original, session->registry().header().instance};
}

void Receipts::remove(const Original& original) {
  try {
    gateway_.daemon.remove(receipt_key(original));
  } catch (const Error& error) {
    if (error.status() != SHMT_NOT_FOUND) confirm_later(original);
  }
}

void Receipts::confirm_later(const Original& original) {
  const std::lock_guard lock(mutex_);
  new_keys_.insert(receipt_key(original));
  added_.notify_one();
}

Receipts::Keys Receipts::find_all() {
  Keys keys;
  try {
    const std::shared_ptr<Session> session = gateway_.daemon.session();
    for (uint32_t slot = 0; slot < session->registry().entries_used(); ++slot) {
      const auto entry = session->registry().snapshot(slot);
      if (entry && is_live(entry->state) && entry->record().key().starts_with(kReceiptPrefix))
        keys.emplace(entry->record().key());
    }
  } catch (const Error& error) {
    warn(text("cannot look for receipts: {}", error.what()));
  }
  return keys;
}

bool Receipts::confirm(const std::string& key, std::set<std::string>& unreachable) {
  Receipt receipt;
  try {
    const auto entry = gateway_.daemon.session()->registry().find(key);
    if (!entry || entry->state != State::kSealed) return !entry;
    receipt = Receipt::from_note(entry->record().note());
    if (unreachable.contains(receipt.node)) return false;
    const Confirm confirmation = confirmation_for(receipt.original);
    const Meanwhile nothing = [] {};
    std::unique_ptr<Link> link;
    Confirmed answer;
    links_.ask(receipt.node, link, nothing, [&] {
      link->control().send(confirmation);
      answer = link->await<Confirmed>(nothing);
    });
    links_.keep(receipt.node, std::move(link));
    // Otherwise another instance has the address now. The original's may live on, so the receipt must stay.
    if (answer.has_ended) remove(receipt.original);
    return true;
  } catch (const Error& error) {
    unreachable.insert(receipt.node);
    warn(text("cannot tell {} yet that a take has ended: {}", quote(receipt.node), error.what()));
    return false;
  }
}

void Receipts::keep_confirming() {
  Keys keys = find_all();
  for (auto pause = kFirstPause;;) {
    std::set<std::string> unreachable;
    std::erase_if(keys, [&](const std::string& key) { return confirm(key, unreachable); });

    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return !new_keys_.empty(); };
    if (keys.empty()) added_.wait(lock, has_news);
    pause = added_.wait_for(lock, pause, has_news) ? kFirstPause : std::min(2 * pause, kLongestPause);
    keys.merge(std::exchange(new_keys_, {}));
  }
}

}  // namespace shmt::gateway
