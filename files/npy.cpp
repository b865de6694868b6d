#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "files/tensor_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxNpyHeaderBytes = 64 * kKiB;

const std::map<std::string, shmt_dtype> kNpyTypes{
    {"b1", SHMT_BOOL},      {"i1", SHMT_INT8},       {"i2", SHMT_INT16},   {"i4", SHMT_INT32},
    {"i8", SHMT_INT64},     {"u1", SHMT_UINT8},      {"f2", SHMT_FLOAT16}, {"f4", SHMT_FLOAT32},
    {"f8", SHMT_FLOAT64},   {"u2", SHMT_UINT16},     {"u4", SHMT_UINT32},  {"u8", SHMT_UINT64},
    {"c8", SHMT_COMPLEX64}, {"c16", SHMT_COMPLEX128}};

// The header is a Python literal that differs from JSON only in its spelling.
nlohmann::json parse_header(std::string_view literal) {
  constexpr std::string_view kPython = "'()TF", kJson = "\"[]tf";
  std::string json;
  for (const char letter : literal) {
    if (letter == ' ') continue;
    if ((letter == ')' || letter == '}') && json.ends_with(',')) json.pop_back();
    json += kPython.find(letter) != std::string_view::npos ? kJson[kPython.find(letter)] : letter;
  }
  return try_parse_json(json);
}

// From column-major order, or big-endian, or both.
std::string reordered(const FileTensor& tensor, bool fortran, bool swap) {
  const size_t size = dtype_size(tensor.spec.dtype);
  const auto& shape = tensor.spec.shape;
  std::string result(tensor.bytes.size(), '\0');
  for (size_t to = 0; to < result.size() / size; ++to) {
    size_t from = fortran ? 0 : to;
    for (size_t axis = shape.size(), rest = to; fortran && axis-- > 0; rest /= shape[axis]) {
      from = from * shape[axis] + rest % shape[axis];
    }
    std::memcpy(&result[to * size], &tensor.bytes[from * size], size);
  }
  const bool is_complex = tensor.spec.dtype == SHMT_COMPLEX64 || tensor.spec.dtype == SHMT_COMPLEX128;
  const size_t number = is_complex ? size / 2 : size;
  for (size_t at = 0; swap && at < result.size(); at += number)
    std::reverse(&result[at], &result[at] + number);
  return result;
}

}  // namespace

TensorFile read_npy(std::string_view file) {
  if (!file.starts_with(kMagic) || file.size() < 12) fail(SHMT_INVALID_ARGUMENT, "it is not a .npy file");
  const size_t count_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  size_t header_bytes = 0;
  std::memcpy(&header_bytes, &file[8], count_bytes);
  file.remove_prefix(8 + count_bytes);

  FileTensor tensor;
  std::string type;
  bool fortran = false;
  try {
    const auto header = parse_header(file.substr(0, std::min(header_bytes, kMaxNpyHeaderBytes)));
    header.at("descr").get_to(type);
    header.at("fortran_order").get_to(fortran);
    header.at("shape").get_to(tensor.spec.shape);
  } catch (const nlohmann::json::exception&) {
    fail(SHMT_INVALID_ARGUMENT, "its header is damaged, or is that of a structured array");
  }
  const auto known = type.empty() ? kNpyTypes.end() : kNpyTypes.find(type.substr(1));
  if (known == kNpyTypes.end()) fail(SHMT_INVALID_ARGUMENT, "NumPy's type {} cannot be shared", quote(type));
  tensor.spec.dtype = known->second;
  tensor.bytes = file.substr(std::min(header_bytes, file.size()));
  if (tensor.bytes.size() != tensor.spec.nbytes()) {
    fail(SHMT_INVALID_ARGUMENT, "it has {} bytes of data, but its shape needs {}", tensor.bytes.size(),
         tensor.spec.nbytes());
  }

  TensorFile result;
  if (fortran || type[0] == '>')
    tensor.bytes = result.converted.emplace_back(reordered(tensor, fortran, type[0] == '>'));
  result.tensors.push_back(std::move(tensor));
  return result;
}

std::string npy_header(const TensorSpec& tensor) {
  const auto type =
      std::ranges::find_if(kNpyTypes, [&](const auto& known) { return known.second == tensor.dtype; });
  if (type == kNpyTypes.end()) {
    fail(SHMT_INVALID_ARGUMENT, "NumPy has no {}: write .safetensors, or raw bytes",
         dtype_name(tensor.dtype));
  }
  std::string shape;
  for (const int64_t dimension : tensor.shape) shape += text("{}, ", dimension);
  std::string literal = text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type->first, shape);
  constexpr size_t kPreamble = 10;
  literal.resize(round_up(kPreamble + literal.size() + 1, 64) - kPreamble, ' ');
  literal.back() = '\n';
  return std::string(kMagic) + std::string{1, 0, char(literal.size() & 255), char(literal.size() >> 8)} +
         literal;
}

}  // namespace shmt
