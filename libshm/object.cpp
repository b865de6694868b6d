#include "libshm/object.hpp"

#include "libshm/bulk_copy.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {

uint64_t row_bytes(shmt_dtype dtype, std::span<const int64_t> shape) {
  return checked_nbytes(dtype, shape.subspan(1));
}

Held::Held(Lease held_lease, const Entry& held_entry, const RecordView& held_record)
    : lease(std::move(held_lease)), entry(held_entry), record(held_record) {
  const bool known_kind =
      entry.kind == Kind::kTensors || (entry.kind == Kind::kStream && entry.placement == Placement::kPool);
  if (!known_kind || entry.placement > Placement::kCuda) {
    fail(SHMT_UNSUPPORTED, "object {} is of a kind that only a newer shmtensor knows", quote(record.key()));
  }
  if (entry.placement == Placement::kPool) {
    pool_start = session().readable_pool().at(entry.offset, entry.bytes);
  } else if (entry.placement == Placement::kCuda) {
    device = session().cuda().use(entry, record.key());
  } else {
    for (size_t i = 0; i < record.tensor_count(); ++i) {
      const UniqueFd segment = open_segment(session().names().kept_tensor(id(), i), Access::kRead);
      named.emplace_back(segment.get(), Access::kRead, 0, named_segment_bytes(record.tensor(i).nbytes));
    }
  }
}

Object::Object(std::shared_ptr<const Held> held) : held_(std::move(held)) {
  if (held_->entry.kind == Kind::kStream) select_rows(0, held_->entry.rows);
}

Object::Object(std::shared_ptr<const Held> held, uint64_t first_row, uint64_t row_count)
    : held_(std::move(held)) {
  select_rows(first_row, row_count);
}

void Object::select_rows(uint64_t first_row, uint64_t row_count) {
  const TensorView whole = held_->record.tensor(0);
  if (whole.shape.empty() || first_row + row_count > static_cast<uint64_t>(whole.shape[0])) {
    fail(SHMT_ABORTED, "the row count of stream {} has been overwritten", quote(held_->record.key()));
  }
  const uint64_t bytes = row_bytes(whole.dtype, whole.shape);
  rows_shape_.assign(whole.shape.begin(), whole.shape.end());
  rows_shape_[0] = static_cast<int64_t>(row_count);
  rows_offset_ = first_row * bytes;
  rows_bytes_ = row_count * bytes;
}

TensorView Object::view(size_t index) const {
  held_->session().throw_if_orphaned();
  TensorView tensor = held_->record.tensor(index);
  if (!rows_shape_.empty()) {
    tensor.shape = rows_shape_;
    tensor.offset += rows_offset_;
    tensor.nbytes = rows_bytes_;
  }
  return tensor;
}

size_t Object::find(std::string_view name) const {
  held_->session().throw_if_orphaned();
  const RecordView& record = held_->record;
  std::string names;
  for (size_t i = 0; i < record.tensor_count(); ++i) {
    if (record.tensor(i).name == name) return i;
  }
  for (const TensorSpec& spec : record.specs()) names += (names.empty() ? "" : ", ") + quote(spec.name);
  fail(SHMT_NOT_FOUND, "object {} has no tensor {} (it has {})", quote(record.key()), quote(name), names);
}

std::byte* Object::host_data(size_t index, const TensorView& tensor) const {
  if (held_->device) return nullptr;
  return held_->named.empty() ? held_->pool_start + tensor.offset : held_->named[index].data();
}

shmt_tensor Object::tensor(size_t index) const {
  const TensorView tensor = view(index);
  return {tensor.name.data(),
          tensor.shape.data(),
          host_data(index, tensor),
          tensor.nbytes,
          static_cast<uint32_t>(tensor.shape.size()),
          static_cast<uint16_t>(tensor.dtype),
          held_->device != nullptr};
}

shmt_descriptor Object::descriptor(size_t index) const {
  const TensorView tensor = view(index);
  shmt_descriptor descriptor{};
  descriptor.nbytes = tensor.nbytes;
  const bool named = !held_->named.empty();
  descriptor.offset = named ? 0 : held_->entry.offset + tensor.offset;
  if (held_->device) {
    held_->device->describe(descriptor);
  } else {
    const SegmentNames& names = held_->session().names();
    (named ? names.tensor(held_->id(), index) : names.pool())
        .copy(descriptor.shm_name, sizeof descriptor.shm_name - 1);
  }
  return descriptor;
}

cuda::Pointer Object::cuda_pointer(size_t index, void* stream) const {
  if (!held_->device) fail(SHMT_INVALID_ARGUMENT, "object {} is in host memory", quote(held_->record.key()));
  return held_->device->expose(view(index).offset, stream);
}

TensorView Object::view_that_fits(size_t index, size_t capacity) const {
  const TensorView tensor = view(index);
  if (capacity < tensor.nbytes) {
    fail(SHMT_INVALID_ARGUMENT, "tensor {} has {} bytes, but the buffer has room for {}", quote(tensor.name),
         tensor.nbytes, capacity);
  }
  return tensor;
}

void Object::copy_to_host(size_t index, void* buffer, size_t capacity) const {
  const TensorView tensor = view_that_fits(index, capacity);
  if (tensor.nbytes == 0) return;
  if (held_->device) return held_->device->read(tensor.offset, {buffer, tensor.nbytes, false, nullptr});
  bulk_copy(buffer, host_data(index, tensor), tensor.nbytes);
}

void Object::copy_to_device(size_t index, void* buffer, size_t capacity, void* stream) const {
  const TensorView tensor = view_that_fits(index, capacity);
  if (tensor.nbytes == 0) return;
  const cuda::Buffer target{buffer, tensor.nbytes, true, stream};
  if (held_->device) return held_->device->read(tensor.offset, target);
  const auto pool_offset =
      held_->named.empty() ? std::optional(held_->entry.offset + tensor.offset) : std::nullopt;
  held_->session().cuda().copy_host(host_data(index, tensor), pool_offset, target,
                                    cuda::Direction::kToCaller);
}

}  // namespace shmt
