// The `pool` placement, which is slices of the one segment that the session has mapped; and the way to the
// others.
#include <cstring>

#include "libshm/base/user_text.hpp"
#include "libshm/placement/bulk_copy.hpp"
#include "libshm/placement/placement.hpp"
#include "libshm/session/session.hpp"

namespace shmt {
namespace {

class PoolDraft : public WriteAccess {
 public:
  PoolDraft(const Lease& ticket, uint64_t id, const Entry& entry)
      : ticket_(ticket), id_(id), offset_(entry.offset), bytes_(entry.bytes) {}

  std::byte* host_data(const Tensor& tensor) override {
    // Whole huge pages, so that the new mapping costs one fault for each.
    const uint64_t first = offset_ / kHugePage * kHugePage;
    const uint64_t end = round_up(offset_ + std::max<uint64_t>(bytes_, 1), kHugePage);
    if (!exported_) exported_.emplace(ticket_, id_, ticket_.session().pool_segment(), first, end - first);
    return exported_->data() + (offset_ - first) + tensor.offset;
  }

  void write(const Tensor& tensor, const cuda::Buffer& source) override {
    write_to_pool(ticket_.session(), offset_ + tensor.offset, source);
  }

  void zero(uint64_t bytes) override {
    std::memset(ticket_.session().writable_pool().at(offset_, bytes), 0, bytes);
  }

  void detach() override {
    if (exported_) exported_->detach();
  }

 private:
  const Lease& ticket_;
  uint64_t id_;
  uint64_t offset_;
  uint64_t bytes_;
  std::optional<ExportedMapping> exported_;
};

}  // namespace

void PoolObject::locate(uint64_t offset, uint64_t bytes) {
  offset_ = offset;
  start_ = session_.readable_pool().at(offset, bytes);
}

void PoolObject::describe(size_t, const TensorView& tensor, shmt_descriptor& descriptor) const {
  descriptor.offset = offset_ + tensor.offset;
  session_.names().pool().copy(descriptor.shm_name, sizeof descriptor.shm_name - 1);
}

void PoolObject::copy(size_t, const TensorView& tensor, const cuda::Buffer& target) const {
  if (target.on_device) {
    session_.cuda().copy_host(start_ + tensor.offset, offset_ + tensor.offset, target,
                              cuda::Direction::kToCaller);
  } else {
    bulk_copy(target.data, start_ + tensor.offset, target.bytes);
  }
}

void write_to_pool(Session& session, uint64_t offset, const cuda::Buffer& source) {
  std::byte* const target = session.writable_pool().at(offset, source.bytes);
  if (source.on_device) {
    session.cuda().copy_host(target, offset, source, cuda::Direction::kFromCaller);
  } else {
    bulk_copy(target, source.data, source.bytes);
  }
}

std::unique_ptr<ReadAccess> open_object(Session& session, uint64_t id, const RecordView& record) {
  const Entry& entry = session.registry().entry(id);
  if (entry.placement == Placement::kPool && entry.kind <= Kind::kQueue)
    return std::make_unique<PoolObject>(session, entry.offset, entry.bytes);
  if (entry.kind != Kind::kTensors || entry.placement > Placement::kCuda)
    fail(SHMT_UNSUPPORTED, "object {} is of a kind that only a newer shmtensor knows", quote(record.key()));
  return entry.placement == Placement::kNamed ? open_named_object(session, id, record)
                                              : open_cuda_object(session, entry, record.key());
}

std::unique_ptr<WriteAccess> open_draft(const Lease& ticket, uint64_t id, std::string_view key) {
  const Entry& entry = ticket.session().registry().entry(id);
  if (entry.placement == Placement::kPool) return std::make_unique<PoolDraft>(ticket, id, entry);
  return entry.placement == Placement::kNamed ? open_named_draft(ticket, id)
                                              : open_cuda_draft(ticket.session(), entry, key);
}

}  // namespace shmt
