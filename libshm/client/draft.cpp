#include "libshm/client/draft.hpp"

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/cuda/late_releases.hpp"
#include "libshm/process/writer_lock.hpp"
#include "libshm/session/verdict.hpp"

namespace shmt {

Draft::Draft(const std::shared_ptr<Session>& session, ReserveRequest request)
    : ticket_(Lease::new_ticket(session)),
      key_(request.object.key),
      rule_(request.object.rule),
      kind_(request.object.kind),
      layout_(lay_out(request.object.contents.tensors, kind_)) {
  if (request.object.follows_writer) request.object.writer = writer_number(session->names());
  // Whatever goes wrong from here on, the ticket leaves the table, and the daemon then aborts the draft.
  const auto ask = [&] {
    Wait wait(request.wait_ns + 60 * kSecond + work_ns_for(layout_.bytes), work_ns_for(layout_.bytes));
    return session->ask(request, {.ticket = ticket_.value(), .wait = &wait});
  };
  const bool room_is_coming =
      request.place.placement == Placement::kCuda && request.wait_ns == 0 && cuda::has_late_releases();
  ReceivedReply reply = ask();
  // What the caller has released is free, as far as the caller knows.
  if (reply.header.code == SHMT_FULL && room_is_coming) {
    cuda::await_late_releases();
    reply = ask();
  }
  reply.throw_if_failed();
  id_ = reply.body.id;
  specs_ = std::move(request.object.contents.tensors);
  memory_ = open_draft(ticket_, id_, key_);
}

Draft::~Draft() {
  abort();
  memory_->keep_while_busy(ticket_);
}

const TensorSpec& Draft::spec(size_t index) const {
  if (index >= specs_.size())
    fail(SHMT_INVALID_ARGUMENT, "draft {} has no tensor number {}", quote(key_), index);
  return specs_[index];
}

void Draft::check_writable() const {
  if (fork_depth_ != fork_depth()) {
    fail(SHMT_INVALID_ARGUMENT, "{} is being written by the parent process, not by this one", quote(key_));
  }
  if (stage_ == Stage::kSealed) fail(SHMT_INVALID_ARGUMENT, "{} is sealed already", quote(key_));
  if (stage_ == Stage::kAborted) fail(SHMT_ABORTED, "{} was aborted", quote(key_));
}

shmt_tensor Draft::tensor(size_t index) {
  const TensorSpec& tensor = spec(index);
  if (!memory_->on_device()) {
    check_writable();
    if (detached_) fail(SHMT_INVALID_ARGUMENT, "{} is being sealed", quote(key_));
  }
  return {tensor.name.c_str(),
          tensor.shape.data(),
          memory_->host_data(place_of(index)),
          tensor.nbytes(),
          static_cast<uint32_t>(tensor.shape.size()),
          static_cast<uint16_t>(tensor.dtype),
          memory_->on_device()};
}

cuda::Pointer Draft::cuda_pointer(size_t index, void* stream) {
  spec(index);
  check_writable();
  if (!memory_->on_device()) fail(SHMT_INVALID_ARGUMENT, "draft {} is in host memory", quote(key_));
  return memory_->device_data(place_of(index), stream);
}

void Draft::write(size_t index, const void* source, bool on_device, void* stream) {
  const WriteAccess::Tensor tensor = place_of(index);
  if (tensor.nbytes > 0)
    memory_->write(tensor, {const_cast<void*>(source), tensor.nbytes, on_device, stream});
}

void Draft::zero() {
  if (layout_.bytes > 0) memory_->zero(layout_.bytes);
}

void Draft::detach() {
  detached_ = true;
  memory_->detach();
}

uint64_t Draft::seal(uint64_t next_grant_bytes) {
  check_writable();
  detach();
  ticket_.renew();  // an earlier try may have withdrawn it
  ReceivedReply reply;
  try {
    reply = session().ask(PublishRequest{id_, rule_, next_grant_bytes}, {.ticket = ticket_.value()});
  } catch (const Error&) {
    if (!was_sealed(ticket_, id_)) throw;
    ticket_.renew();  // a stream's writer goes on using it
  }
  reply.throw_if_failed();
  if (kind_ != Kind::kStream) stage_ = Stage::kSealed;
  return reply.body.grant;
}

void Draft::end_stream() {
  stage_ = Stage::kSealed;
  session().call(EndStreamRequest{id_}, {.ticket = ticket_.value(), .brief = true});
}

void Draft::abort() noexcept {
  if (stage_ != Stage::kWriting || fork_depth_ != fork_depth()) return;
  stage_ = Stage::kAborted;
  try {
    detach();
    // Not the draft's own ticket: a seal that was given up may still lie in the daemon's socket.
    const Lease ticket = Lease::new_ticket(ticket_.shared_session());
    session().ask(EndRequest{id_}, {.ticket = ticket.value(), .brief = true});
  } catch (const std::exception&) {
    // The daemon aborts the draft by itself once the ticket has gone.
  }
}

}  // namespace shmt
