#include "files/torch_file.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "libshm/base/error.hpp"

namespace shmt::torchfile {
namespace {

// The part of pickle's protocol 2 that torch's restricted unpickler accepts and that a dict of tensors needs.
class Pickle {
 public:
  enum Op : char {
    kMark = '(',
    kTuple = 't',
    kEmptyTuple = ')',
    kEmptyDict = '}',
    kSetItems = 'u',
    kCall = 'R',
    kPersistentId = 'Q',
    kFalse = '\x89',
    kStop = '.',
  };

  Pickle& op(Op code) {
    bytes_ += static_cast<char>(code);
    return *this;
  }

  Pickle& global(std::string_view module, std::string_view name) {
    bytes_ += text("c{}\n{}\n", module, name);
    return *this;
  }

  Pickle& string(std::string_view value) {
    bytes_ += 'X';
    put(value.size(), 4);
    bytes_ += value;
    return *this;
  }

  Pickle& integer(int64_t value) {
    const bool is_small = value <= INT32_MAX;
    bytes_ += is_small ? "J" : "\x8a\x08";
    put(value, is_small ? 4 : 8);
    return *this;
  }

  Pickle& integers(std::span<const int64_t> values) {
    op(kMark);
    for (const int64_t value : values) integer(value);
    return op(kTuple);
  }

  Pickle& real(double value) {
    bytes_ += 'G';
    put(__builtin_bswap64(std::bit_cast<uint64_t>(value)), 8);
    return *this;
  }

  std::string_view bytes() const { return bytes_; }

 private:
  void put(uint64_t value, int width) {
    for (int i = 0; i < width; ++i) bytes_ += static_cast<char>(value >> (8 * i));
  }

  std::string bytes_ = "\x80\x02";
};

std::string_view storage_class(shmt_dtype dtype) {
  const auto storage = std::ranges::find(kStorageClasses, dtype, &StorageClass::dtype);
  if (storage == kStorageClasses.end())
    fail(SHMT_UNSUPPORTED, "cannot save a {} tensor for torch", dtype_name(dtype));
  return storage->name;
}

void add_tensor(Pickle& pickle, const TensorSpec& spec, const std::string& storage_key) {
  std::vector<int64_t> strides(spec.shape.size(), 1);
  for (size_t i = strides.size(); i > 1; --i)
    strides[i - 2] = strides[i - 1] * std::max<int64_t>(spec.shape[i - 1], 1);
  const auto elements = static_cast<int64_t>(spec.nbytes() / dtype_size(spec.dtype));

  pickle.global("torch._utils", "_rebuild_tensor_v2").op(Pickle::kMark);
  pickle.op(Pickle::kMark).string("storage").global("torch", storage_class(spec.dtype)).string(storage_key);
  pickle.string("cpu").integer(elements).op(Pickle::kTuple).op(Pickle::kPersistentId);
  pickle.integer(0).integers(spec.shape).integers(strides).op(Pickle::kFalse);
  pickle.global("collections", "OrderedDict").op(Pickle::kEmptyTuple).op(Pickle::kCall);
  pickle.op(Pickle::kTuple).op(Pickle::kCall);
}

}  // namespace

void write_dict(int fd, std::span<const Item> items, std::string_view comment, uint64_t zip64_from) {
  std::vector<ZipMember> members{{"archive/data.pkl", {}}};
  Pickle pickle;
  pickle.op(Pickle::kEmptyDict).op(Pickle::kMark);
  for (const Item& item : items) {
    pickle.string(item.key);
    if (const auto* tensor = std::get_if<FileTensor>(&item.value)) {
      const std::string storage_key = std::to_string(members.size() - 1);
      add_tensor(pickle, tensor->spec, storage_key);
      members.push_back({"archive/data/" + storage_key, tensor->bytes});
    } else if (const auto* number = std::get_if<double>(&item.value)) {
      pickle.real(*number);
    } else {
      pickle.string(std::get<std::string>(item.value));
    }
  }
  members.front().data = pickle.op(Pickle::kSetItems).op(Pickle::kStop).bytes();
  // There is no .format_version: given one, torch may work out offsets as its own writer would lay them.
  members.push_back({"archive/version", "3\n"});
  write_zip(fd, members, comment, zip64_from);
}

}  // namespace shmt::torchfile
