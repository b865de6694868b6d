#include "libshm/client/stream.hpp"

#include <cstring>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/placement/bulk_copy.hpp"

namespace shmt {
namespace {

ReserveRequest checked_stream(ReserveRequest request) {
  request.object.kind = Kind::kStream;
  lay_out(request.object.contents.tensors, request.object.kind);
  if (request.object.contents.tensors[0].nbytes() == 0) {
    fail(SHMT_INVALID_ARGUMENT, "stream {} needs room for a row, and rows that are not empty",
         quote(request.object.key));
  }
  return request;
}

}  // namespace

StreamWriter::StreamWriter(const std::shared_ptr<Session>& session, ReserveRequest request)
    : draft_(session, checked_stream(std::move(request))),
      control_(control_block(session->writable_pool(), session->registry().entry(draft_.id()))),
      first_row_(reinterpret_cast<std::byte*>(&control_) + kTensorAlignment),
      row_bytes_(row_bytes(draft_.spec(0).dtype, draft_.spec(0).shape)),
      max_rows_(static_cast<uint64_t>(draft_.spec(0).shape[0])) {
  std::memset(static_cast<void*>(&control_), 0, kTensorAlignment);
  draft_.seal();
}

StreamWriter::~StreamWriter() {
  if (fork_depth_ != fork_depth()) return;
  draft_.abort();
  publish(control_.progress.load());  // so that sleepers see an abort at once
}

void StreamWriter::check_open() const {
  draft_.check_writable();
  draft_.session().throw_if_ended();
  if (draft_.session().registry().state(draft_.id()) != State::kOpen) {
    fail(SHMT_ABORTED, "stream {} has been removed", quote(draft_.key()));
  }
}

void StreamWriter::publish(uint64_t progress) {
  control_.progress.store(progress);
  if ((control_.sleep.load() & 1) != 0) {
    // Clears the flag and changes the word, so a follower that is about to sleep does not.
    control_.sleep.fetch_add(1);
    futex_wake_all(control_.sleep);
  }
}

void StreamWriter::append(const void* data, size_t bytes) {
  check_open();
  const uint64_t count = bytes / row_bytes_;
  if (bytes % row_bytes_ != 0) {
    fail(SHMT_INVALID_ARGUMENT, "{} bytes are not whole rows of stream {}, which have {} each", bytes,
         quote(draft_.key()), row_bytes_);
  }
  if (count > max_rows_ - rows_) {
    fail(SHMT_FULL, "stream {} has {} of its {} rows, so {} more do not fit", quote(draft_.key()), rows_,
         max_rows_, count);
  }
  if (count == 0) return;
  bulk_copy(first_row_ + rows_ * row_bytes_, data, bytes);
  rows_ += count;
  publish(rows_);
}

void StreamWriter::end() {
  check_open();
  publish(rows_ | StreamControl::kEnded);
  try {
    draft_.end_stream();
  } catch (const Error& error) {
    // Followers have the end already, and a daemon that comes back finds it in the control block.
    if (error.status() != SHMT_UNAVAILABLE && error.status() != SHMT_INTERRUPTED) throw;
  }
}

Follower::Follower(std::shared_ptr<const Held> held, bool poll) : held_(std::move(held)), poll_(poll) {
  if (held_->entry.kind != Kind::kStream) {
    fail(SHMT_INVALID_ARGUMENT, "{} is not a stream (use get)", quote(held_->record.key()));
  }
  control_ = &held_->stream_control();
}

std::optional<Object> Follower::next(uint64_t timeout_ns) {
  Session& session = held_->session();
  session.throw_if_orphaned();
  Wait wait(timeout_ns);
  while (true) {
    // The state first: rows that were appended before an abort are then seen.
    const State state = held_->entry.tag.load().state();
    const uint64_t progress = control_->progress.load();
    if (const uint64_t rows = progress & ~StreamControl::kEnded; rows > rows_) {
      Object fresh(held_, rows_, rows - rows_);
      rows_ = rows;
      return fresh;
    }
    if ((progress & StreamControl::kEnded) != 0) return std::nullopt;
    if (state != State::kOpen) {
      fail(SHMT_ABORTED, "stream {} was aborted after {} rows: its writer died or gave up, or it was removed",
           quote(held_->record.key()), rows_);
    }
    session.throw_if_ended();
    const uint64_t slice = wait.slice();
    if (slice == 0) {
      fail(SHMT_TIMEOUT, "stream {} got no row within {} s", quote(held_->record.key()),
           to_seconds(timeout_ns));
    }
    if (poll_) {
      spin();
    } else {
      sleep(slice);
    }
  }
}

void Follower::spin() const {
  for (int i = 0; i < 512 && !has_news(); ++i) relax_cpu();
}

void Follower::sleep(uint64_t slice_ns) {
  const auto page = static_cast<uint64_t>(getpagesize());
  const uint64_t offset = held_->entry.offset;
  if (control_page_.data() == nullptr) {
    control_page_ =
        Mapping(held_->session().pool_segment()->get(), Access::kWrite, offset / page * page, page);
  }
  auto& word = reinterpret_cast<StreamControl*>(control_page_.data() + offset % page)->sleep;
  const uint32_t expected = word.fetch_or(1) | 1;
  if (!has_news()) futex_wait(word, expected, slice_ns);
}

}  // namespace shmt
