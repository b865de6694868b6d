#include "libshm/watch/watches.hpp"

namespace shmt {
namespace {

std::optional<shmt_status> ok_if(bool has_come) { return has_come ? std::optional(SHMT_OK) : std::nullopt; }

class KeyWatch : public Watch {
 public:
  KeyWatch(std::shared_ptr<Session> session, std::string_view key, Client::Accept accept)
      : session_(std::move(session)),
        key_(key),
        hash_(registry().hash(key)),
        aborts_seen_(registry().header().abort_count),
        accept_(accept) {}

  const std::atomic<uint32_t>& word() const override { return registry().wake_words.wrapped(hash_); }

  std::optional<shmt_status> outcome() override {
    const bool is_there = registry().probe(hash_, [&](uint64_t, State state) {
      return state == State::kSealed || (state == State::kOpen && accept_ == Client::Accept::kSealedOrOpen);
    });
    if (is_there) return SHMT_OK;
    if (registry().aborted_since(aborts_seen_, hash_) || reason_for_failure(registry(), key_))
      return SHMT_ABORTED;
    return std::nullopt;
  }

  bool has_lapsed() override {
    if (++looks_ % 16 == 0) session_->notice_deletion();  // seldom, since a thousand words may ask
    return session_->ended();
  }

 private:
  const RegistryView& registry() const { return session_->registry(); }

  std::shared_ptr<Session> session_;
  std::string key_;
  uint64_t hash_;
  uint64_t aborts_seen_;
  Client::Accept accept_;
  uint32_t looks_ = 0;
};

class RowsWatch : public Watch {
 public:
  explicit RowsWatch(const Follower& follower)
      : held_(follower.shared_held()),
        control_(control_block(held_->session().writable_pool(), held_->entry)),
        rows_(follower.rows()) {}

  const std::atomic<uint32_t>& word() const override { return control_.sleep; }
  uint32_t arm() override { return control_.sleep.fetch_or(1) | 1; }
  std::optional<shmt_status> outcome() override { return ok_if(control_.progress != rows_ || has_lapsed()); }
  bool has_lapsed() override {
    return held_->entry.tag.load().state() != State::kOpen || held_->session().ended();
  }

 private:
  std::shared_ptr<const Held> held_;
  StreamControl& control_;
  uint64_t rows_;
};

class QueueWatch : public Watch {
 public:
  QueueWatch(std::shared_ptr<Queue> queue, QueueSignal QueueControl::*signal)
      : queue_(std::move(queue)), signal_(queue_->view().control.*signal) {
    ++signal_.sleepers;
  }
  ~QueueWatch() override { --signal_.sleepers; }

  const std::atomic<uint32_t>& word() const override { return signal_.word; }

  bool has_lapsed() override {
    try {
      queue_->attend();
      return false;
    } catch (const std::exception&) {
      return true;
    }
  }

 protected:
  std::shared_ptr<Queue> queue_;
  QueueSignal& signal_;
};

class MessageWatch : public QueueWatch {
 public:
  explicit MessageWatch(std::shared_ptr<Queue> queue)
      : QueueWatch(std::move(queue), &QueueControl::arrivals) {}

  std::optional<shmt_status> outcome() override { return ok_if(queue_->blocks().peek().has_value()); }
  uint64_t winners() const override { return std::max<uint64_t>(queue_->blocks().ring().size(), 1); }
};

class RoomWatch : public QueueWatch {
 public:
  explicit RoomWatch(std::shared_ptr<Queue> queue)
      : QueueWatch(std::move(queue), &QueueControl::departures) {}

  std::optional<shmt_status> outcome() override { return ok_if(signal_.word != departures_); }

 private:
  uint32_t departures_ = signal_.word;
};

}  // namespace

std::unique_ptr<Watch> watch_key(std::shared_ptr<Session> session, std::string_view key,
                                 Client::Accept accept) {
  check_key(key);
  return std::make_unique<KeyWatch>(std::move(session), key, accept);
}

std::unique_ptr<Watch> watch_rows(const Follower& follower) {
  follower.held().session().throw_if_orphaned();
  return std::make_unique<RowsWatch>(follower);
}

std::unique_ptr<Watch> watch_messages(std::shared_ptr<Queue> queue) {
  queue->attend();
  return std::make_unique<MessageWatch>(std::move(queue));
}

std::unique_ptr<Watch> watch_room(std::shared_ptr<Queue> queue) {
  queue->attend();
  return std::make_unique<RoomWatch>(std::move(queue));
}

}  // namespace shmt
