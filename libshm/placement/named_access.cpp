// The `named` placement: a segment for each tensor.
#include <map>

#include "libshm/base/system.hpp"
#include "libshm/placement/bulk_copy.hpp"
#include "libshm/placement/placement.hpp"
#include "libshm/session/session.hpp"

namespace shmt {
namespace {

class NamedObject : public ReadAccess {
 public:
  NamedObject(Session& session, uint64_t id, const RecordView& record) : session_(session), id_(id) {
    for (size_t i = 0; i < record.tensor_count(); ++i) {
      const UniqueFd segment = open_segment(session.names().kept_tensor(id, i), Access::kRead);
      mappings_.emplace_back(segment.get(), Access::kRead, 0, named_segment_bytes(record.tensor(i).nbytes));
    }
  }

  std::byte* host_data(size_t index, const TensorView&) const override { return mappings_[index].data(); }

  void describe(size_t index, const TensorView&, shmt_descriptor& descriptor) const override {
    session_.names().tensor(id_, index).copy(descriptor.shm_name, sizeof descriptor.shm_name - 1);
  }

  void copy(size_t index, const TensorView&, const cuda::Buffer& target) const override {
    if (target.on_device) {
      session_.cuda().copy_host(mappings_[index].data(), std::nullopt, target, cuda::Direction::kToCaller);
    } else {
      bulk_copy(target.data, mappings_[index].data(), target.bytes);
    }
  }

 private:
  Session& session_;
  uint64_t id_;
  std::vector<Mapping> mappings_;
};

class NamedDraft : public WriteAccess {
 public:
  NamedDraft(const Lease& ticket, uint64_t id) : ticket_(ticket), id_(id) {}

  std::byte* host_data(const Tensor& tensor) override {
    if (!exported_.contains(tensor.index)) {
      exported_.try_emplace(tensor.index, ticket_, id_, std::make_shared<UniqueFd>(open(tensor)), 0,
                            named_segment_bytes(tensor.nbytes));
    }
    return exported_.at(tensor.index).data();
  }

  void write(const Tensor& tensor, const cuda::Buffer& source) override {
    if (source.on_device) {
      ticket_.session().cuda().copy_host(host_data(tensor), std::nullopt, source,
                                         cuda::Direction::kFromCaller);
    } else {
      // Cheaper than a fault for each page of a mapping that is used once.
      write_at(open(tensor).get(), {static_cast<const char*>(source.data), source.bytes}, 0);
    }
  }

  void zero(uint64_t) override {}  // its segments are new

  void detach() override {
    for (auto& [index, exported] : exported_) exported.detach();
  }

 private:
  UniqueFd open(const Tensor& tensor) const {
    return open_segment(ticket_.session().names().kept_tensor(id_, tensor.index), Access::kWrite);
  }

  const Lease& ticket_;
  uint64_t id_;
  std::map<size_t, ExportedMapping> exported_;
};

}  // namespace

std::unique_ptr<ReadAccess> open_named_object(Session& session, uint64_t id, const RecordView& record) {
  return std::make_unique<NamedObject>(session, id, record);
}

std::unique_ptr<WriteAccess> open_named_draft(const Lease& ticket, uint64_t id) {
  return std::make_unique<NamedDraft>(ticket, id);
}

}  // namespace shmt
