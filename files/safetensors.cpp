#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "files/tensor_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kMetaName = "__metadata__";

const std::map<std::string, shmt_dtype> kSafetensorsTypes{
    {"BOOL", SHMT_BOOL},          {"I8", SHMT_INT8},     {"I16", SHMT_INT16},
    {"I32", SHMT_INT32},          {"I64", SHMT_INT64},   {"U8", SHMT_UINT8},
    {"U16", SHMT_UINT16},         {"U32", SHMT_UINT32},  {"U64", SHMT_UINT64},
    {"C64", SHMT_COMPLEX64},      {"F16", SHMT_FLOAT16}, {"BF16", SHMT_BFLOAT16},
    {"F32", SHMT_FLOAT32},        {"F64", SHMT_FLOAT64}, {"F8_E4M3", SHMT_FLOAT8_E4M3FN},
    {"F8_E5M2", SHMT_FLOAT8_E5M2}};

FileTensor read_tensor(const std::string& name, const Json& fields, std::string_view data) {
  const auto type = fields.at("dtype").get<std::string>();
  if (!kSafetensorsTypes.contains(type)) {
    fail(SHMT_INVALID_ARGUMENT, "tensor {} has the type {}, which cannot be shared", quote(name),
         quote(type));
  }
  const TensorSpec spec{name, kSafetensorsTypes.at(type), fields.at("shape").get<std::vector<int64_t>>()};
  const auto [begin, end] = fields.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || end > data.size() || end - begin != spec.nbytes()) {
    fail(SHMT_INVALID_ARGUMENT, "the data of tensor {} is cut short, or does not match its shape",
         quote(name));
  }
  return {spec, data.substr(begin, end - begin)};
}

}  // namespace

TensorFile read_safetensors(std::string_view file) {
  uint64_t header_bytes = UINT64_MAX;
  if (file.size() >= sizeof header_bytes) {
    std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
    file.remove_prefix(sizeof header_bytes);
  }
  if (header_bytes > std::min(kMaxSafetensorsHeaderBytes, file.size())) {
    fail(SHMT_INVALID_ARGUMENT, "it is not a .safetensors file, or is cut short");
  }
  TensorFile result;
  try {
    const Json header = Json::parse(file.substr(0, header_bytes));
    for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
      if (name != kMetaName) {
        result.tensors.push_back(read_tensor(name, fields, file.substr(header_bytes)));
      } else if (!fields.is_null()) {
        result.meta = Json(fields.get<std::map<std::string, std::string>>()).dump();
      }
    }
  } catch (const Json::exception&) {
    fail(SHMT_INVALID_ARGUMENT, "its header is damaged");
  }
  return result;
}

void order_for_alignment(std::vector<FileTensor>& tensors) {
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const auto& tensor) { return dtype_size(tensor.spec.dtype); });
}

std::string safetensors_header(const std::vector<FileTensor>& tensors, std::string_view meta) {
  Json header = Json::object();
  const Json parsed = Json::parse(meta);
  for (const auto& [name, value] : parsed.items()) {
    header[kMetaName][name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  uint64_t offset = 0;
  for (const FileTensor& tensor : tensors) {
    const TensorSpec& spec = tensor.spec;
    if (spec.name == kMetaName)
      fail(SHMT_INVALID_ARGUMENT, "safetensors keeps the name {} for itself", kMetaName);
    const auto type = std::ranges::find_if(kSafetensorsTypes,
                                           [&](const auto& known) { return known.second == spec.dtype; });
    if (type == kSafetensorsTypes.end())
      fail(SHMT_INVALID_ARGUMENT, "safetensors has no {}: write .npy, or raw bytes", dtype_name(spec.dtype));
    header[spec.name] = {{"dtype", type->first},
                         {"shape", spec.shape},
                         {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string json = header.dump();
  const uint64_t bytes = round_up(json.size(), 8);
  json.resize(bytes, ' ');
  return std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes) + json;
}

}  // namespace shmt
