#include "python/native/content.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string_view>

namespace shmtensor::python {
namespace {

// Never released, like the module that uses it.
nb::handle imported(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

// From the buffer protocol's code for an aligned element in this machine's byte order.
std::optional<shmt_dtype> dtype_of_format(std::string_view format) {
  constexpr std::string_view kCodes = "?bhilqBHILQefd";
  constexpr std::array kTypes{SHMT_BOOL,   SHMT_INT8,    SHMT_INT16,   SHMT_INT32,  SHMT_INT64,
                              SHMT_INT64,  SHMT_UINT8,   SHMT_UINT16,  SHMT_UINT32, SHMT_UINT64,
                              SHMT_UINT64, SHMT_FLOAT16, SHMT_FLOAT32, SHMT_FLOAT64};
  static_assert(sizeof(long) == 8);
  const size_t index = format.size() == 1 ? kCodes.find(format[0]) : std::string_view::npos;
  return index < kTypes.size() ? std::optional(kTypes[index]) : std::nullopt;
}

struct Helpers {
  nb::handle array_type = imported("numpy", "ndarray");
  nb::handle prepare = imported("shmtensor._content", "prepare");
  nb::handle meta_text = imported("shmtensor._arguments", "meta_text");
};

// Not a static that is initialised once: an import can give up the GIL to a thread that would wait for that.
const Helpers& helpers() {
  static const Helpers* loaded = nullptr;
  if (loaded == nullptr) loaded = new Helpers;
  return *loaded;
}

}  // namespace

TensorSpec to_spec(nb::handle fields) {
  return {nb::cast<std::string>(fields[0]), static_cast<shmt_dtype>(nb::cast<int>(fields[1])),
          nb::cast<Shape>(fields[2])};
}

std::string meta_text(nb::handle meta) {
  return meta.is_none() ? "" : nb::cast<std::string>(helpers().meta_text(meta));
}

Content::Content(nb::handle given, nb::handle given_meta) {
  if (add_plain_arrays(given)) {
    meta = meta_text(given_meta);
  } else {
    tensors.clear();
    add_prepared(prepared_ = helpers().prepare(given, given_meta));
  }
}

size_t Content::nbytes() const {
  size_t bytes = 0;
  for (const TensorSpec& tensor : tensors) bytes += tensor.nbytes;
  return bytes;
}

bool Content::add_plain_arrays(nb::handle given) {
  if (!PyDict_CheckExact(given.ptr())) return false;
  for (const auto [name, array] : nb::borrow<nb::dict>(given)) {
    std::string text;
    if (!array.type().is(helpers().array_type) || !nb::try_cast(name, text, false)) return false;
    const Py_buffer* layout = memory_.emplace_back(array).layout();
    const auto dtype = layout != nullptr ? dtype_of_format(layout->format) : std::nullopt;
    if (!dtype) return false;
    tensors.push_back({std::move(text), *dtype, Shape(layout->shape, layout->shape + layout->ndim),
                       layout->buf, static_cast<size_t>(layout->len)});
  }
  return true;
}

// From (sources, meta, nesting, device, stream). A source is (name, dtype, shape, memory, nbytes, on_device).
void Content::add_prepared(nb::handle prepared) {
  for (const nb::handle source : prepared[0]) {
    const Memory& memory = memory_.emplace_back(source[3], nb::cast<size_t>(source[4]), Memory::kReadable);
    TensorSpec& tensor = tensors.emplace_back(to_spec(source));
    tensor.data = memory.data();
    tensor.nbytes = memory.size();
    tensor.on_device = nb::cast<bool>(source[5]);
  }
  meta = nb::cast<std::string>(prepared[1]);
  nesting = nb::cast<std::string>(prepared[2]);
  device = nb::cast<int32_t>(prepared[3]);
  cuda_stream = reinterpret_cast<void*>(nb::cast<uintptr_t>(prepared[4]));
}

}  // namespace shmtensor::python
