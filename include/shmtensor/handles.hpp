// What client.hpp hands out. Objects, tensors and drafts are cheap to copy, and each copy keeps the memory
// that it points at.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shmtensor/error.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shmtensor {

using Shape = std::vector<int64_t>;
inline constexpr double kForever = SHMT_FOREVER;

struct DevicePointer {
  void* address = nullptr;
  int32_t device = 0;
};

class TensorInfo {
 public:
  std::string_view name() const { return tensor_.name; }
  shmt_dtype dtype() const { return static_cast<shmt_dtype>(tensor_.dtype); }
  std::span<const int64_t> shape() const { return {tensor_.shape, tensor_.rank}; }
  size_t nbytes() const { return tensor_.nbytes; }
  bool on_device() const { return tensor_.on_device != 0; }

  // The shape as uint8: bfloat16 [n, 3584] is [n, 7168], and a scalar is a vector of its bytes.
  Shape byte_shape() const {
    Shape bytes(shape().begin(), shape().end());
    if (bytes.empty()) bytes.push_back(1);
    bytes.back() *= static_cast<int64_t>(shmt_dtype_size(tensor_.dtype));
    return bytes;
  }

 protected:
  explicit TensorInfo(const shmt_tensor& tensor) : tensor_(tensor) {}

  template <typename T>
  std::span<T> host_span() const {
    if (on_device()) throw InvalidArgument("the tensor is in device memory: use cuda_pointer, or copy it");
    if (sizeof(T) != 1 && sizeof(T) != shmt_dtype_size(tensor_.dtype)) {
      throw InvalidArgument(std::string("the element type's size is not that of ") +
                            shmt_dtype_name(tensor_.dtype));
    }
    return {static_cast<T*>(tensor_.data), nbytes() / sizeof(T)};
  }

 private:
  shmt_tensor tensor_;
};

// A tensor's bytes in place. What is written to them stays in this process.
class Overlay {
 public:
  Overlay(shmt_overlay* owned, size_t nbytes) : overlay_(owned, shmt_overlay_release), nbytes_(nbytes) {}

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(shmt_overlay_data(overlay_.get())), nbytes_};
  }

 private:
  std::shared_ptr<shmt_overlay> overlay_;
  size_t nbytes_;
};

class Tensor : public TensorInfo {
 public:
  Tensor(std::shared_ptr<const shmt_object> object, size_t index)
      : TensorInfo(detail::output_of<shmt_tensor>(shmt_object_tensor, object.get(), index)),
        object_(std::move(object)),
        index_(index) {}

  // In place, and valid while this tensor, a copy of it or its object lives.
  std::span<const std::byte> bytes() const { return view<std::byte>(); }
  template <typename T>
  std::span<const T> view() const {
    return host_span<const T>();
  }

  Overlay overlay() const {
    return {detail::output_of<shmt_overlay*>(shmt_object_overlay, object_.get(), index_), nbytes()};
  }

  void copy_to(void* buffer, size_t capacity) const {
    detail::check(shmt_object_copy(object_.get(), index_, buffer, capacity));
  }
  void copy_to_device(void* buffer, size_t capacity, void* cuda_stream = nullptr) const {
    detail::check(shmt_object_copy_to_device(object_.get(), index_, buffer, capacity, cuda_stream));
  }
  DevicePointer cuda_pointer(void* cuda_stream = nullptr) const {
    DevicePointer pointer;
    detail::check(
        shmt_object_cuda_pointer(object_.get(), index_, cuda_stream, &pointer.address, &pointer.device));
    return pointer;
  }
  // The same, with a release that does its waiting in the background.
  DevicePointer cuda_view(void* cuda_stream = nullptr) const {
    DevicePointer pointer;
    detail::check(
        shmt_object_cuda_view(object_.get(), index_, cuda_stream, &pointer.address, &pointer.device));
    return pointer;
  }
  shmt_descriptor descriptor() const {
    shmt_descriptor descriptor{};
    descriptor.struct_size = sizeof descriptor;
    detail::check(shmt_object_descriptor(object_.get(), index_, &descriptor));
    return descriptor;
  }
  // The name of a SHMT_NAMED tensor's segment, and its byte_shape(). Throws for any other placement.
  std::pair<std::string, Shape> segment() const {
    shmt_descriptor descriptor{};
    descriptor.struct_size = sizeof descriptor;
    detail::check(shmt_object_segment(object_.get(), index_, &descriptor));
    return {descriptor.shm_name, byte_shape()};
  }

 private:
  std::shared_ptr<const shmt_object> object_;
  size_t index_;
};

class Object {
 public:
  explicit Object(shmt_object* owned) : object_(owned, shmt_object_release) {}

  std::string_view key() const { return shmt_object_key(object_.get()); }
  std::string_view meta() const { return shmt_object_meta(object_.get()); }
  std::string_view nesting() const { return shmt_object_nesting(object_.get()); }
  shmt_placement placement() const { return shmt_object_placement(object_.get()); }
  size_t size() const { return shmt_object_tensor_count(object_.get()); }

  Tensor tensor(size_t index) const { return {object_, index}; }
  Tensor operator[](const std::string& name) const {
    return tensor(detail::output_of<size_t>(shmt_object_find, object_.get(), detail::c_text(name)));
  }

 protected:
  shmt_object* handle() const { return object_.get(); }

 private:
  std::shared_ptr<shmt_object> object_;
};

class DraftTensor : public TensorInfo {
 public:
  DraftTensor(std::shared_ptr<shmt_draft> draft, size_t index)
      : TensorInfo(detail::output_of<shmt_tensor>(shmt_draft_tensor, draft.get(), index)),
        draft_(std::move(draft)),
        index_(index) {}

  std::span<std::byte> bytes() const { return view<std::byte>(); }
  template <typename T>
  std::span<T> view() const {
    return host_span<T>();
  }
  DevicePointer cuda_pointer(void* cuda_stream = nullptr) const {
    DevicePointer pointer;
    detail::check(
        shmt_draft_cuda_pointer(draft_.get(), index_, cuda_stream, &pointer.address, &pointer.device));
    return pointer;
  }

 private:
  std::shared_ptr<shmt_draft> draft_;
  size_t index_;
};

// Aborted, unless it was sealed, when it and its tensors have gone.
class Draft {
 public:
  Draft(shmt_draft* owned, std::vector<std::string> names)
      : draft_(owned, shmt_draft_release), names_(std::move(names)) {}

  size_t size() const { return names_.size(); }
  DraftTensor tensor(size_t index) const { return {draft_, index}; }
  DraftTensor operator[](const std::string& name) const {
    for (size_t i = 0; i < size(); ++i) {
      if (names_[i] == name) return tensor(i);
    }
    throw NotFound("the draft has no tensor of that name");
  }

  void seal() { detail::check(shmt_draft_seal(draft_.get())); }
  void abort() { shmt_draft_abort(draft_.get()); }

 private:
  std::shared_ptr<shmt_draft> draft_;
  std::vector<std::string> names_;
};

// Aborted if it goes before end().
class Stream {
 public:
  explicit Stream(shmt_stream* owned) : stream_(owned, shmt_stream_release) {}

  void append(const void* rows, size_t nbytes) {
    detail::check(shmt_stream_append(stream_.get(), rows, nbytes));
  }
  void end() { detail::check(shmt_stream_end(stream_.get())); }

 private:
  std::unique_ptr<shmt_stream, void (*)(shmt_stream*)> stream_;
};

class Follower {
 public:
  explicit Follower(shmt_follower* owned) : follower_(owned, shmt_follower_release) {}

  std::string_view meta() const { return shmt_follower_meta(follower_.get()); }

  shmt_follower* handle() const { return follower_.get(); }
  // The rows that are new, or nothing after the last.
  std::optional<Tensor> next(double timeout = kForever) {
    auto* rows = detail::output_of<shmt_object*>(shmt_follower_next, follower_.get(), timeout);
    if (rows == nullptr) return std::nullopt;
    return Object(rows).tensor(0);
  }

 private:
  std::unique_ptr<shmt_follower, void (*)(shmt_follower*)> follower_;
};

// A headerless POSIX segment that another program owns, mapped read-only. It needs no daemon and never
// unlinks.
class Segment {
 public:
  Segment(const std::string& name, size_t nbytes)
      : segment_(detail::output_of<shmt_segment*>(shmt_segment_open, detail::c_text(name), nbytes),
                 shmt_segment_release),
        nbytes_(nbytes) {}

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(shmt_segment_data(segment_.get())), nbytes_};
  }

  static void read(const std::string& name, void* buffer, size_t nbytes) {
    detail::check(shmt_segment_read(detail::c_text(name), buffer, nbytes));
  }
  static bool exists(const std::string& name) noexcept {
    return name.find('\0') == std::string::npos && shmt_segment_exists(name.c_str()) != 0;
  }

 private:
  std::shared_ptr<const shmt_segment> segment_;
  size_t nbytes_;
};

}  // namespace shmtensor
