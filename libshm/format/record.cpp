#include "libshm/format/record.hpp"

#include <algorithm>
#include <cstring>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

[[noreturn]] void fail_damaged() { fail(SHMT_UNSUPPORTED, "an object's record in the registry is damaged"); }

void check_text(std::string_view value, const char* what, size_t max_bytes) {
  if (value.empty()) fail(SHMT_INVALID_ARGUMENT, "a {} cannot be empty", what);
  if (value.size() > max_bytes) {
    fail(SHMT_INVALID_ARGUMENT, "a {} has {} bytes; the limit is {}", what, value.size(), max_bytes);
  }
  if (!is_utf8(value) || value.find('\0') != std::string_view::npos) {
    fail(SHMT_INVALID_ARGUMENT, "{} {} is not UTF-8 text without NULs", what, quote(value));
  }
}

void check_names(std::span<const TensorSpec> tensors) {
  std::vector<std::string_view> names;
  for (const TensorSpec& tensor : tensors) {
    check_text(tensor.name, "tensor name", kMaxNameBytes);
    names.push_back(tensor.name);
  }
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    fail(SHMT_INVALID_ARGUMENT, "two tensors are named {}", quote(*twice));
  }
}

}  // namespace

RecordView::RecordView(std::span<const std::byte> record, uint64_t object_bytes)
    : record_(record), object_bytes_(object_bytes) {
  const RecordHeader header = array_at<RecordHeader>(0, 1)[0];
  key_ = text_at(sizeof header, header.key_bytes);
  meta_ = text_at(header.meta_at, header.meta_bytes);
  if (const uint64_t note_at = uint64_t{header.meta_at} + header.meta_bytes + 1; note_at < record.size())
    note_ = text_at(note_at, record.size() - note_at - 1);
  tensors_ = array_at<TensorRecord>(header.tensors_at, header.tensor_count);
}

template <typename T>
std::span<const T> RecordView::array_at(uint64_t at, uint64_t count) const {
  if (at % alignof(T) != 0 || at + count * sizeof(T) > record_.size()) fail_damaged();
  return {reinterpret_cast<const T*>(record_.data() + at), count};
}

std::string_view RecordView::text_at(uint64_t at, uint64_t bytes) const {
  const auto with_nul = array_at<char>(at, bytes + 1);
  if (with_nul.back() != '\0') fail_damaged();
  return {with_nul.data(), bytes};
}

TensorView RecordView::tensor(size_t index) const {
  if (index >= tensors_.size()) {
    fail(SHMT_INVALID_ARGUMENT, "object {} has no tensor number {}", quote(key_), index);
  }
  const TensorRecord& tensor = tensors_[index];
  if (dtype_size(tensor.dtype) == 0) {
    fail(SHMT_UNSUPPORTED, "object {} has a tensor type that only a newer shmtensor knows", quote(key_));
  }
  const auto shape = array_at<int64_t>(tensor.shape_at, tensor.rank);
  const uint64_t nbytes = checked_nbytes(tensor.dtype, shape);
  if (tensor.offset > object_bytes_ || nbytes > object_bytes_ - tensor.offset) fail_damaged();
  return {text_at(tensor.name_at, tensor.name_bytes), shmt_dtype(tensor.dtype), shape, tensor.offset, nbytes};
}

std::vector<TensorSpec> RecordView::specs() const {
  std::vector<TensorSpec> specs(tensor_count());
  for (size_t i = 0; i < specs.size(); ++i) specs[i] = tensor(i).spec();
  return specs;
}

void check_key(std::string_view key) { check_text(key, "key", kMaxKeyBytes); }

void check_reason(std::string_view reason) { check_text(reason, "reason", kMaxReasonBytes); }

void check_meta_size(std::string_view meta) {
  if (meta.size() > kMaxMetaBytes) {
    fail(SHMT_INVALID_ARGUMENT, "the metadata has {} bytes; the limit is {} (put large data in a tensor)",
         meta.size(), kMaxMetaBytes);
  }
}

void check_tensor_count(size_t count) {
  if (count > kMaxTensors)
    fail(SHMT_INVALID_ARGUMENT, "an object has up to {} tensors, not {}", kMaxTensors, count);
}

ObjectLayout lay_out(std::span<const TensorSpec> tensors, Kind kind) {
  check_tensor_count(tensors.size());
  if (kind == Kind::kStream && (tensors.size() != 1 || tensors[0].shape.empty())) {
    fail(SHMT_INVALID_ARGUMENT, "a stream has one tensor, whose first dimension counts rows");
  }
  check_names(tensors);
  ObjectLayout layout{{}, kind == Kind::kStream ? kTensorAlignment : 0};
  for (const TensorSpec& tensor : tensors) {
    layout.offsets.push_back(layout.bytes);
    layout.bytes += round_up(tensor.nbytes(), kTensorAlignment);
  }
  if (layout.bytes > kMaxObjectBytes) {
    fail(SHMT_INVALID_ARGUMENT, "the object has {}; the limit is {}", human_bytes(layout.bytes),
         human_bytes(kMaxObjectBytes));
  }
  return layout;
}

std::vector<std::byte> encode_record(std::string_view key, std::span<const TensorSpec> tensors,
                                     const ObjectLayout& layout, std::string_view meta,
                                     std::string_view note) {
  std::vector<std::byte> record(sizeof(RecordHeader));
  record.reserve(256);  // most need no more
  const auto append = [&]<typename T>(std::span<const T> values) {
    const size_t at = round_up(record.size(), alignof(T));
    record.resize(at + values.size_bytes() + (std::is_same_v<T, char> ? 1 : 0));
    std::ranges::copy(std::as_bytes(values), record.data() + at);
    return static_cast<uint32_t>(at);
  };
  append(std::span(key));
  std::vector<TensorRecord> table;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorSpec& tensor = tensors[i];
    table.push_back({layout.offsets[i], append(std::span(tensor.shape)), append(std::span(tensor.name)),
                     static_cast<uint16_t>(tensor.name.size()), static_cast<uint8_t>(tensor.dtype),
                     static_cast<uint8_t>(tensor.shape.size()), 0});
  }
  const RecordHeader header{static_cast<uint16_t>(key.size()), static_cast<uint16_t>(table.size()),
                            append(std::span<const TensorRecord>(table)), append(std::span(meta)),
                            static_cast<uint32_t>(meta.size())};
  if (!note.empty()) append(std::span(note));
  std::memcpy(record.data(), &header, sizeof header);
  return record;
}

}  // namespace shmt
