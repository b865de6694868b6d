#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "files/tensor_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/limits.hpp"

namespace shmt {
namespace {

using Json = nlohmann::json;

// Room for the most tensors and the largest metadata that an object can have, in any spelling.
constexpr JsonRules kHeaderRules{.max_bytes = 16 * kMiB, .max_depth = 16, .max_values = 1 << 18};
constexpr const char* kMetaName = "__metadata__";

using NamedType = std::pair<std::string_view, shmt_dtype>;
constexpr std::array<NamedType, 16> kSafetensorsTypes{{{"BOOL", SHMT_BOOL},
                                                       {"I8", SHMT_INT8},
                                                       {"I16", SHMT_INT16},
                                                       {"I32", SHMT_INT32},
                                                       {"I64", SHMT_INT64},
                                                       {"U8", SHMT_UINT8},
                                                       {"U16", SHMT_UINT16},
                                                       {"U32", SHMT_UINT32},
                                                       {"U64", SHMT_UINT64},
                                                       {"C64", SHMT_COMPLEX64},
                                                       {"F16", SHMT_FLOAT16},
                                                       {"BF16", SHMT_BFLOAT16},
                                                       {"F32", SHMT_FLOAT32},
                                                       {"F64", SHMT_FLOAT64},
                                                       {"F8_E4M3", SHMT_FLOAT8_E4M3FN},
                                                       {"F8_E5M2", SHMT_FLOAT8_E5M2}}};

SafetensorsHeader::Tensor read_tensor(const std::string& name, const Json& fields, uint64_t data_bytes) {
  const auto type = fields.at("dtype").get<std::string>();
  const auto known = std::ranges::find(kSafetensorsTypes, type, &NamedType::first);
  if (known == kSafetensorsTypes.end()) {
    fail(SHMT_INVALID_ARGUMENT, "tensor {} has the type {}, which cannot be shared", quote(name),
         quote(type));
  }
  const TensorSpec spec{name, known->second, fields.at("shape").get<std::vector<int64_t>>()};
  const auto [begin, end] = fields.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || end > data_bytes || end - begin != spec.nbytes()) {
    fail(SHMT_INVALID_ARGUMENT, "the data of tensor {} is cut short, or does not match its shape",
         quote(name));
  }
  return {spec, begin};
}

}  // namespace

SafetensorsHeader read_safetensors_header(std::string_view json, uint64_t data_bytes) {
  SafetensorsHeader header;
  size_t tensors = 0;
  const auto count_tensors = [&](const JsonItem& item) {
    if (item.depth == 1 && item.key != kMetaName && ++tensors > kMaxTensors)
      fail(SHMT_INVALID_ARGUMENT, "an object has up to {} tensors, and the file has more", kMaxTensors);
    return JsonUse::kKeep;
  };
  try {
    const Json parsed = parse_json(json, kHeaderRules, {count_tensors});
    for (const auto& [name, fields] : parsed.get_ref<const Json::object_t&>()) {
      if (name != kMetaName) {
        header.tensors.push_back(read_tensor(name, fields, data_bytes));
      } else if (!fields.is_null()) {
        header.meta = fields.get<std::map<std::string, std::string>>();
      }
    }
  } catch (const JsonError& error) {
    fail(SHMT_INVALID_ARGUMENT, "its header is damaged or too large: {}", error.reason);
  } catch (const Json::exception&) {
    fail(SHMT_INVALID_ARGUMENT, "its header is damaged");
  }
  return header;
}

TensorFile read_safetensors(std::string_view file) {
  uint64_t header_bytes = UINT64_MAX;
  if (file.size() >= sizeof header_bytes) {
    std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
    file.remove_prefix(sizeof header_bytes);
  }
  if (header_bytes > file.size()) {
    fail(SHMT_INVALID_ARGUMENT, "it is not a .safetensors file, or is cut short");
  }
  const std::string_view data = file.substr(header_bytes);
  const SafetensorsHeader header = read_safetensors_header(file.substr(0, header_bytes), data.size());
  TensorFile result{.meta = header.meta ? Json(*header.meta).dump() : ""};
  for (const auto& [spec, offset] : header.tensors)
    result.tensors.push_back({spec, data.substr(offset, spec.nbytes())});
  return result;
}

void order_for_alignment(std::vector<FileTensor>& tensors) {
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const auto& tensor) { return dtype_size(tensor.spec.dtype); });
}

std::string safetensors_header(const std::vector<FileTensor>& tensors, std::string_view meta) {
  Json header = Json::object();
  const Json parsed = parse_json(meta, {});
  for (const auto& [name, value] : parsed.items()) {
    header[kMetaName][name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  uint64_t offset = 0;
  for (const FileTensor& tensor : tensors) {
    const TensorSpec& spec = tensor.spec;
    if (spec.name == kMetaName)
      fail(SHMT_INVALID_ARGUMENT, "safetensors keeps the name {} for itself", kMetaName);
    const auto type = std::ranges::find(kSafetensorsTypes, spec.dtype, &NamedType::second);
    if (type == kSafetensorsTypes.end())
      fail(SHMT_INVALID_ARGUMENT, "safetensors has no {}: write .npy, or raw bytes", dtype_name(spec.dtype));
    header[spec.name] = {
        {"dtype", type->first}, {"shape", spec.shape}, {"data_offsets", {offset, offset + spec.nbytes()}}};
    offset += spec.nbytes();
  }
  std::string json = header.dump();
  const uint64_t bytes = round_up(json.size(), 8);
  json.resize(bytes, ' ');
  return std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes) + json;
}

}  // namespace shmt
