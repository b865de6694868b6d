// Message bodies: fields in order, little-endian, texts and lists after a 32-bit count.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "libshm/base/error.hpp"
#include "libshm/format/limits.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

class Encoder {
 public:
  explicit Encoder(std::string& bytes) : bytes_(bytes) {}
  void operator()(const auto&... fields) { (write(fields), ...); }

 private:
  template <typename T>
  requires std::is_scalar_v<T>
  void write(T value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }

  void write(const std::string& value) {
    write(static_cast<uint32_t>(value.size()));
    bytes_ += value;
  }
  void write(const TensorSpec& spec) { (*this)(spec.name, static_cast<uint32_t>(spec.dtype), spec.shape); }

  template <typename Part>
  requires std::is_class_v<Part>
  void write(const Part& part) { Part::fields(part, *this); }
  template <typename T>
  void write(const std::vector<T>& values) {
    write(static_cast<uint32_t>(values.size()));
    for (const T& value : values) write(value);
  }

  std::string& bytes_;
};

// Throws InvalidArgument on a body that ends inside a field.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}
  void operator()(auto&... fields) { (read(fields), ...); }
  bool is_at_end() const { return rest_.empty(); }

 private:
  std::string_view take(size_t bytes) {
    if (bytes > rest_.size()) fail(SHMT_INVALID_ARGUMENT, "a message ends inside a field");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <typename T>
  T scalar() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  template <typename T>
  requires std::is_scalar_v<T>
  void read(T& value) { value = scalar<T>(); }

  void read(bool& value) { value = scalar<uint8_t>() != 0; }
  void read(std::string& value) { value = take(scalar<uint32_t>()); }

  void read(TensorSpec& spec) {
    read(spec.name);
    const auto dtype = scalar<uint32_t>();
    if (dtype_size(dtype) == 0) fail(SHMT_INVALID_ARGUMENT, "{} is not a tensor type", dtype);
    spec.dtype = static_cast<shmt_dtype>(dtype);
    read(spec.shape);
  }

  template <typename Part>
  requires std::is_class_v<Part>
  void read(Part& part) { Part::fields(part, *this); }
  template <typename T>
  void read(std::vector<T>& values) {
    const auto count = scalar<uint32_t>();
    if (count > kMaxTensors) fail(SHMT_INVALID_ARGUMENT, "a message has a list of {} items", count);
    values.resize(count);
    for (T& value : values) read(value);
  }

  std::string_view rest_;
};

// A message, like each part of one, is a struct with `static void fields(auto& self, auto& codec)`.
template <typename Message>
Message decode(std::string_view body) {
  Message message;
  Decoder decoder(body);
  Message::fields(message, decoder);
  if (!decoder.is_at_end()) fail(SHMT_INVALID_ARGUMENT, "a message goes on after its last field");
  return message;
}

}  // namespace shmt
