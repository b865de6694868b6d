// A record holds what an entry has no room for: the key, the tensors' names and shapes, and the metadata.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libshm/format/layout.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

// Every `_at` counts from the record's start. The key follows the header, and each text is followed by a NUL.
struct RecordHeader {
  uint16_t key_bytes;
  uint16_t tensor_count;
  uint32_t tensors_at;
  uint32_t meta_at;
  uint32_t meta_bytes;
};
struct TensorRecord {
  uint64_t offset;  // from the object's start
  uint32_t shape_at;
  uint32_t name_at;
  uint16_t name_bytes;
  uint8_t dtype;
  uint8_t rank;
  uint32_t reserved;
};
static_assert(sizeof(RecordHeader) == 16 && sizeof(TensorRecord) == 24);

struct TensorView {
  std::string_view name;
  shmt_dtype dtype;
  std::span<const int64_t> shape;
  uint64_t offset;
  uint64_t nbytes;

  TensorSpec spec() const { return {std::string(name), dtype, {shape.begin(), shape.end()}}; }
};

// Reads a record in place, and throws Unsupported rather than read outside it or outside the object.
class RecordView {
 public:
  // `record` is aligned to 8 bytes.
  RecordView(std::span<const std::byte> record, uint64_t object_bytes);

  std::string_view key() const { return key_; }
  std::string_view meta() const { return meta_; }
  // A text that follows the metadata: how the tensors were nested, or why a writer failed. Most have none.
  std::string_view note() const { return note_; }
  size_t tensor_count() const { return tensors_.size(); }
  TensorView tensor(size_t index) const;
  std::vector<TensorSpec> specs() const;

 private:
  template <typename T>
  std::span<const T> array_at(uint64_t at, uint64_t count) const;
  std::string_view text_at(uint64_t at, uint64_t bytes) const;

  std::span<const std::byte> record_;
  uint64_t object_bytes_;
  std::string_view key_;
  std::string_view meta_;
  std::string_view note_ = "";
  std::span<const TensorRecord> tensors_;
};

// These throw InvalidArgument.
void check_key(std::string_view key);
void check_reason(std::string_view reason);
void check_meta_size(std::string_view meta);
void check_tensor_count(size_t count);

// An empty segment cannot be mapped, so an empty tensor's has one byte.
constexpr uint64_t named_segment_bytes(uint64_t tensor_bytes) { return tensor_bytes == 0 ? 1 : tensor_bytes; }

struct ObjectLayout {
  std::vector<uint64_t> offsets;
  uint64_t bytes = 0;
};
// The gate for an object's tensors: checks their number, names and shapes, and places them.
ObjectLayout lay_out(std::span<const TensorSpec> tensors, Kind kind);

std::vector<std::byte> encode_record(std::string_view key, std::span<const TensorSpec> tensors,
                                     const ObjectLayout& layout, std::string_view meta,
                                     std::string_view note = {});

}  // namespace shmt
