#include "libshm/client/put.hpp"

#include <algorithm>

#include "libshm/client/draft.hpp"
#include "libshm/process/writer_lock.hpp"
#include "libshm/session/verdict.hpp"

namespace shmt {
namespace {

ReceivedReply ask_to_put(const std::shared_ptr<Session>& session, const auto& request) {
  const Lease ticket = Lease::new_ticket(session);
  Wait wait(kForever);
  try {
    return session->ask(request, {.ticket = ticket.value(), .wait = &wait});
  } catch (const Error&) {
    const auto id = was_put(ticket);
    if (!id) throw;
    return {.body = {*id}};
  }
}

uint64_t put_inline(const std::shared_ptr<Session>& session, ReserveRequest reserve,
                    const ObjectLayout& layout, std::span<const shmt_tensor> sources) {
  InlinePutRequest request{std::move(reserve.object), reserve.wait_ns, std::string(layout.bytes, '\0')};
  for (size_t i = 0; i < sources.size(); ++i)
    std::copy_n(static_cast<const char*>(sources[i].data), sources[i].nbytes,
                &request.bytes[layout.offsets[i]]);
  const ReceivedReply reply = ask_to_put(session, request);
  reply.throw_if_failed();
  return reply.body.id;
}

// Nothing if the grant has gone.
std::optional<Reply> put_in_grant(const std::shared_ptr<Session>& session, const GrantPutRequest& request,
                                  const ObjectLayout& layout, std::span<const shmt_tensor> sources,
                                  void* cuda_stream) {
  const Lease lease(session, request.grant);
  if (!session->grants().is_usable(request.grant)) return std::nullopt;
  const uint64_t offset = session->registry().entry(request.grant).offset;
  for (size_t i = 0; i < sources.size(); ++i) {
    const shmt_tensor& source = sources[i];
    if (source.nbytes > 0)
      write_to_pool(*session, offset + layout.offsets[i],
                    {source.data, source.nbytes, source.on_device != 0, cuda_stream});
  }
  ReceivedReply reply = ask_to_put(session, request);
  if (reply.header.code == SHMT_NOT_FOUND) return std::nullopt;
  reply.throw_if_failed();
  return std::move(reply.body);
}

}  // namespace

uint64_t put_object(const std::shared_ptr<Session>& session, ReserveRequest request,
                    std::span<const shmt_tensor> sources, void* cuda_stream) {
  const ObjectLayout layout = lay_out(request.object.contents.tensors, Kind::kTensors);
  if (request.object.follows_writer) request.object.writer = writer_number(session->names());
  const bool in_pool = request.place.placement == Placement::kPool && layout.bytes > 0;
  if (in_pool && layout.bytes <= kMaxInlineBytes && std::ranges::none_of(sources, &shmt_tensor::on_device))
    return put_inline(session, std::move(request), layout, sources);

  const bool for_stayers = !request.object.evictable && layout.bytes < kHugePage;
  const auto [grant, next_bytes] =
      in_pool ? session->grants().choose(layout.bytes, for_stayers) : HeldGrants::Choice{};
  if (grant) {
    const GrantPutRequest granted{request.object, grant->id, next_bytes};
    if (const auto reply = put_in_grant(session, granted, layout, sources, cuda_stream)) {
      session->grants().add({reply->grant, next_bytes, for_stayers});
      return reply->id;
    }
  }

  Draft draft(session, std::move(request));
  for (size_t i = 0; i < sources.size(); ++i)
    draft.write(i, sources[i].data, sources[i].on_device, cuda_stream);
  session->grants().add({draft.seal(next_bytes), next_bytes, for_stayers});
  return draft.id();
}

std::shared_ptr<const Held> put_copy(const std::shared_ptr<Session>& session, ReserveRequest request,
                                     const Object& original) {
  const RecordView& record = original.held().record;
  request.object.contents = {record.specs(), std::string(record.meta())};
  Draft draft(session, std::move(request));
  for (size_t i = 0; i < record.tensor_count(); ++i) draft.write(i, original.tensor(i).data, false, nullptr);
  Lease lease(session, draft.id());  // now, because a take may be waiting for the seal
  draft.seal();
  const Entry& entry = session->registry().entry(draft.id());
  return std::make_shared<Held>(std::move(lease), entry, session->registry().record(entry));
}

}  // namespace shmt
