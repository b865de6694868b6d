#include "libshm/draft.hpp"

#include "libshm/bulk_copy.hpp"
#include "libshm/format/system.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {

Draft::Draft(const std::shared_ptr<Session>& session, CreateRequest request)
    : token_(Lease::new_token(session)),
      key_(request.key),
      kind_(request.kind),
      placement_(request.placement),
      layout_(lay_out(request.tensors, request.kind)) {
  // Whatever goes wrong from here on, the token leaves the table, and the daemon then aborts the draft.
  Wait hold(request.wait_ns + 60 * kSecond +
            layout_.bytes * 10);  // 10 ns a byte covers committing the memory
  id_ = session->call(request, {.token = token_.value(), .hold = &hold}).id;
  specs_ = std::move(request.tensors);
  const Entry& entry = session->registry().entry(id_);
  offset_ = entry.offset;
  if (placement_ == Placement::kCuda) device_ = session->cuda().use(entry, key_);
}

Draft::~Draft() {
  abort();
  for (const auto& exported : exports_) {
    if (exported) session().unlist_export(*exported);
  }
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

std::byte* Draft::exported_data(size_t index) {
  check_writable();
  if (detached_) fail(SHMT_INVALID_ARGUMENT, "{} is being sealed", quote(key_));
  const bool named = placement_ == Placement::kNamed;
  // Whole huge pages, so that the new mapping costs one fault for each.
  const uint64_t first = offset_ / kHugePage * kHugePage;
  exports_.resize(named ? specs_.size() : 1);
  auto& exported = exports_[named ? index : 0];
  if (!exported) {
    const auto segment = named ? std::make_shared<UniqueFd>(
                                     open_segment(session().names().kept_tensor(id_, index), Access::kWrite))
                               : session().pool_segment();
    const uint64_t bytes = named
                               ? named_segment_bytes(specs_[index].nbytes())
                               : round_up(offset_ + std::max<uint64_t>(layout_.bytes, 1), kHugePage) - first;
    exported.reset(new ExportedMapping{{segment->get(), Access::kWrite, named ? 0 : first, bytes}, segment});
    session().list_export(*exported, token_);
  }
  return exported->mapping.data() + (named ? 0 : offset_ - first + layout_.offsets[index]);
}

shmt_tensor Draft::tensor(size_t index) {
  const TensorSpec& tensor = spec(index);
  return {tensor.name.c_str(),
          tensor.shape.data(),
          device_ ? nullptr : exported_data(index),
          tensor.nbytes(),
          static_cast<uint32_t>(tensor.shape.size()),
          static_cast<uint16_t>(tensor.dtype),
          device_ != nullptr};
}

cuda::Pointer Draft::cuda_pointer(size_t index, void* stream) {
  spec(index);
  check_writable();
  if (!device_) fail(SHMT_INVALID_ARGUMENT, "draft {} is in host memory", quote(key_));
  return device_->expose(layout_.offsets[index], stream);
}

std::byte* Draft::pool_start() { return session().writable_pool().at(offset_, layout_.bytes); }

std::byte* Draft::host_data(size_t index) {
  return placement_ == Placement::kPool ? pool_start() + layout_.offsets[index] : exported_data(index);
}

void Draft::write(size_t index, const void* source, bool on_device, void* stream) {
  const cuda::Buffer buffer{const_cast<void*>(source), specs_[index].nbytes(), on_device, stream};
  if (buffer.bytes == 0) return;
  if (device_) {
    device_->write(layout_.offsets[index], buffer);
  } else if (on_device) {
    const auto pool_offset =
        placement_ == Placement::kPool ? std::optional(offset_ + layout_.offsets[index]) : std::nullopt;
    session().cuda().copy_host(host_data(index), pool_offset, buffer, cuda::Direction::kFromCaller);
  } else if (placement_ == Placement::kPool) {
    bulk_copy(host_data(index), source, buffer.bytes);
  } else {
    // Cheaper than a fault for each page of a mapping that is used once.
    const UniqueFd segment = open_segment(session().names().kept_tensor(id_, index), Access::kWrite);
    write_at(segment.get(), {static_cast<const char*>(source), buffer.bytes}, 0);
  }
}

void Draft::detach() {
  if (!std::exchange(detached_, true)) {
    for (const auto& exported : exports_) {
      if (exported) exported->mapping.make_private(exported->segment->get());
    }
  }
  if (device_) device_->finish();
}

void Draft::seal(std::string meta) {
  check_writable();
  detach();
  session().call(SealRequest{id_, std::move(meta)}, {.token = token_.value()});
  if (kind_ != Kind::kStream) stage_ = Stage::kSealed;
}

void Draft::end_stream() {
  stage_ = Stage::kSealed;
  session().call(SealRequest{id_, {}, true}, {.token = token_.value(), .brief = true});
}

void Draft::abort() noexcept {
  if (stage_ != Stage::kWriting || fork_depth_ != fork_depth()) return;
  stage_ = Stage::kAborted;
  try {
    detach();
    session().ask(EndRequest{id_}, {.token = token_.value(), .brief = true});
  } catch (const std::exception&) {
    // The daemon aborts the draft by itself once the token has gone.
  }
}

}  // namespace shmt
