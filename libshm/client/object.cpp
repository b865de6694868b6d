#include "libshm/client/object.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt {

uint64_t row_bytes(shmt_dtype dtype, std::span<const int64_t> shape) {
  return checked_nbytes(dtype, shape.subspan(1));
}

Held::Held(Lease held_lease, const Entry& held_entry, const RecordView& held_record)
    : lease(std::move(held_lease)),
      entry(held_entry),
      record(held_record),
      memory(open_object(session(), id(), record)) {}

Held::Held(Lease mark, const Entry& queue, const RecordView& held_record,
           std::unique_ptr<const ReadAccess> message)
    : lease(std::move(mark)), entry(queue), record(held_record), memory(std::move(message)) {}

StreamControl& control_block(PoolView& pool, const Entry& stream) {
  return *reinterpret_cast<StreamControl*>(pool.at(stream.offset, stream.bytes));
}

Object::Object(std::shared_ptr<const Held> held) : held_(std::move(held)) {
  if (held_->entry.kind != Kind::kStream) return;
  const uint64_t rows = held_->entry.rows;  // 0 until the seal
  select_rows(0, rows != 0 ? rows : held_->stream_control().progress.load() & ~StreamControl::kEnded);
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

shmt_tensor Object::tensor(size_t index) const {
  const TensorView tensor = view(index);
  return {tensor.name.data(),
          tensor.shape.data(),
          held_->memory->host_data(index, tensor),
          tensor.nbytes,
          static_cast<uint32_t>(tensor.shape.size()),
          static_cast<uint16_t>(tensor.dtype),
          held_->memory->on_device()};
}

shmt_descriptor Object::descriptor(size_t index) const {
  const TensorView tensor = view(index);
  shmt_descriptor descriptor{};
  descriptor.nbytes = tensor.nbytes;
  held_->memory->describe(index, tensor, descriptor);
  return descriptor;
}

cuda::Pointer Object::cuda_pointer(size_t index, void* stream, cuda::Waiter waiter) const {
  if (!held_->memory->on_device())
    fail(SHMT_INVALID_ARGUMENT, "object {} is in host memory", quote(held_->record.key()));
  return held_->memory->device_data(view(index), stream, waiter);
}

void Object::copy(size_t index, cuda::Buffer target) const {
  const TensorView tensor = view(index);
  if (target.bytes < tensor.nbytes) {
    fail(SHMT_INVALID_ARGUMENT, "tensor {} has {} bytes, but the buffer has room for {}", quote(tensor.name),
         tensor.nbytes, target.bytes);
  }
  target.bytes = tensor.nbytes;
  if (tensor.nbytes > 0) held_->memory->copy(index, tensor, target);
}

Overlay::Overlay(Object object, size_t index) : object_(std::move(object)) {
  const shmt_descriptor where = object_.descriptor(index);
  const Held& held = object_.held();
  if (held.entry.placement != Placement::kPool || held.entry.kind == Kind::kQueue)
    fail(SHMT_INVALID_ARGUMENT, "only an object in the pool can have an overlay, which {} is not",
         quote(held.key()));
  // Whole huge pages, so that reading costs one fault for each.
  const uint64_t first = where.offset / kHugePage * kHugePage;
  const uint64_t end = round_up(where.offset + std::max<uint64_t>(where.nbytes, 1), kHugePage);
  mapping_.emplace(held.lease, held.id(), held.session().pool_segment(), first, end - first);
  mapping_->detach();
  data_ = mapping_->data() + (where.offset - first);
}

}  // namespace shmt
