// shm-put: publishes a tensor file, or has the daemon compute features.
#include <fcntl.h>

#include <filesystem>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <shmtensor/client.hpp>

#include "features/recipe/recipe.hpp"
#include "files/tensor_file.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/media_limits.hpp"
#include "libshm/format/meta.hpp"
#include "libshm/format/record.hpp"
#include "libshm/format/segment.hpp"
#include "tools/common/file_format.hpp"
#include "tools/common/tool.hpp"

namespace shmt {
namespace {

using Json = nlohmann::json;

struct Put {
  std::vector<std::string> arguments, options;
  std::map<std::string, std::string> presets;  // by kind of feature; empty where none is given
  std::string key, format, name = "data", dtype, shape, meta, placement = "pool";
  std::optional<double> ttl;
  double timeout = -1;
  bool evictable = false, keep = false;
};

// A regular file is mapped; anything else, such as a pipe, is read, up to the limit for its kind of media.
class Input {
 public:
  explicit Input(const std::string& given, std::string_view kind = "") {
    const UniqueFd file(given == "-" ? dup(STDIN_FILENO) : open(given.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) fail_errno("cannot open {}", quote(given));
    if (given != "-" && std::filesystem::is_regular_file(given) && file_size(file.get()) > 0) {
      mapping_ = Mapping(file.get(), Access::kRead, 0, file_size(file.get()));
      return;
    }
    std::array<char, 65536> block;
    while (const ssize_t got = read(file.get(), block.data(), block.size())) {
      if (got < 0) fail_errno("cannot read {}", quote(given));
      check_file_size(kind, read_.size() + static_cast<size_t>(got));
      read_.append(block.data(), static_cast<size_t>(got));
    }
  }

  std::string_view bytes() const {
    return mapping_.size() > 0
               ? std::string_view(reinterpret_cast<const char*>(mapping_.data()), mapping_.size())
               : read_;
  }

 private:
  Mapping mapping_;
  std::string read_;
};

void set_placement(auto& options, const std::string& placement) {
  char extra = 0;
  if (placement == "named") {
    options.placement = SHMT_NAMED;
  } else if (placement == "cuda" ||
             std::sscanf(placement.c_str(), "cuda:%4d%c", &options.device, &extra) == 1) {
    options.placement = SHMT_CUDA;
  } else if (placement != "pool") {
    throw UsageError(text("--placement is pool, named, cuda or cuda:N, not {}", quote(placement)));
  }
}

TensorFile read_raw(const Put& put, std::string_view bytes) {
  const auto dtype = parse_dtype(put.dtype.empty() ? "uint8" : put.dtype);
  if (!dtype) throw UsageError(text("{} is not a type, such as float32 or bfloat16", quote(put.dtype)));
  TensorSpec spec{"", *dtype, {static_cast<int64_t>(bytes.size() / dtype_size(*dtype))}};
  if (!put.shape.empty()) {
    const Json shape = try_parse_json("[" + put.shape + "]");
    if (!shape.is_array() || !std::ranges::all_of(shape, &Json::is_number_unsigned)) {
      throw UsageError(text("{} is not a shape, such as 700,3584", quote(put.shape)));
    }
    shape.get_to(spec.shape);
  }
  return {{{spec, bytes}}, {}, {}};
}

TensorFile read_tensors(const Put& put, const std::string& path, std::string_view bytes) {
  const FileFormat format = file_format(put.format, path);
  if (format == FileFormat::kRaw) return read_raw(put, bytes);
  if (!put.dtype.empty() || !put.shape.empty()) throw UsageError("--dtype and --shape are for raw bytes");
  try {
    return format == FileFormat::kNpy ? read_npy(bytes) : read_safetensors(bytes);
  } catch (const Error& error) {
    fail(error.status(), "cannot read {}: {}", quote(path), error.what());
  }
}

void put_file(const Put& put, const std::string& socket) {
  if (put.arguments.size() != 2) throw UsageError("give a key and a file");
  if (!put.options.empty() || put.keep || !put.key.empty())
    throw UsageError("--option, --keep and --key are for --audio, --video and --image");
  check_key(put.arguments[0]);
  checked_meta(put.meta);
  const Input input(put.arguments[1]);
  const TensorFile file = read_tensors(put, put.arguments[1], input.bytes());
  std::vector<shmtensor::TensorSpec> tensors;
  tensors.reserve(file.tensors.size());
  for (const auto& [spec, bytes] : file.tensors) {
    tensors.push_back(
        {spec.name.empty() ? put.name : spec.name, spec.dtype, spec.shape, bytes.data(), bytes.size()});
  }
  shmtensor::PutOptions options{put.meta.empty() ? file.meta : put.meta, put.ttl, std::max(put.timeout, 0.0),
                                put.evictable};
  set_placement(options, put.placement);
  shmtensor::Client(socket).put(put.arguments[0], tensors, options);
}

// A value that is not JSON is text, so dtype=float16 needs no quotes.
std::string recipe_of(const Put& put, const std::string& preset) {
  Json recipe{{"preset", preset}};
  for (const std::string& option : put.options) {
    const size_t equals = option.find('=');
    if (equals == std::string::npos)
      throw UsageError(text("--option takes NAME=VALUE, not {}", quote(option)));
    const std::string value = option.substr(equals + 1);
    const Json parsed = try_parse_json(value);
    recipe[option.substr(0, equals)] = parsed.is_discarded() ? Json(value) : parsed;
  }
  if (!put.dtype.empty()) recipe["dtype"] = put.dtype;
  return recipe.dump();
}

void compute_features(const Put& put, Tool& tool) {
  if (put.arguments.empty() || put.presets.size() > 1) {
    throw UsageError("give one of --audio, --video and --image, and files");
  }
  if (put.name != Put().name || put.evictable || !(put.meta + put.shape + put.format).empty()) {
    throw UsageError("--evictable, --meta, --name, --shape and --format are not for features");
  }
  if (put.key.empty() && put.ttl) throw UsageError("--ttl is not for features, unless they get a --key");
  if (!put.key.empty() && put.arguments.size() > 1) throw UsageError("--key is for one file");
  shmtensor::ComputeOptions options{put.timeout < 0 ? shmtensor::kForever : put.timeout, put.keep};
  if (!put.key.empty()) options.key = put.key;
  options.ttl = put.ttl;
  set_placement(options, put.placement);
  const auto& [kind, preset] = *put.presets.begin();
  const std::string recipe = recipe_of(put, preset);
  const shmtensor::Client client(tool.socket());
  for (const std::string& path : put.arguments) {
    const auto piped = path == "-" ? std::make_optional<Input>(path, kind) : std::nullopt;
    const auto media = piped ? shmtensor::Media::bytes(piped->bytes().data(), piped->bytes().size()) : path;
    try {
      const auto object = client.features(kind, media, recipe, options);
      std::cout << object.key() << std::endl;
      for (const Json& warning : parse_meta(object.meta()).value("warnings", Json::array())) {
        std::cerr << text("shm-put: {}: warning: {}\n", quote(path), abridged(warning.get<std::string>()));
      }
    } catch (const shmtensor::Error& error) {
      if (error.status() == SHMT_UNAVAILABLE) throw;
      tool.report(error.status(), error.what());
    }
  }
}

}  // namespace
}  // namespace shmt

int main(int argc, char** argv) {
  shmt::Put put;
  shmt::Tool tool("shm-put",
                  "Publishes a .npy, .safetensors or raw file under a key; or has the daemon\n"
                  "compute features, and prints their keys.",
                  "Examples:\n  shm-put req/42 hidden.safetensors --ttl 60\n"
                  "  shm-put req/43 hidden.bin --dtype bfloat16 --shape 700,3584\n"
                  "  shm-put --video frame-cache clip.mp4 --option fps=2");
  tool.option("arguments", "", put.arguments, "KEY FILE, or media files; - is standard input");
  for (const shmt::FeatureKind& kind : shmt::feature_kinds()) {
    if (!kind.is_probe)
      tool.option(std::string("--") + kind.name, "PRESET", put.presets[kind.name], kind.help);
  }
  tool.option("--option", "NAME=VALUE", put.options, "An option of the preset; repeatable");
  tool.option("--key", "KEY", put.key, "Put a copy of the features under this key");
  tool.flag("--keep", put.keep, "Make the features not evictable");
  tool.option("--format", "FORMAT", put.format,
              "npy, safetensors or raw; default: by the\nextension, else raw");
  tool.option("--name", "NAME", put.name, "Of a .npy or raw tensor; default: data");
  tool.option("--dtype", "TYPE", put.dtype, "Of raw bytes (default: uint8), or of features");
  tool.option("--shape", "N,N", put.shape, "Of raw bytes; default: one dimension");
  tool.option("--meta", "JSON", put.meta, "The object's metadata");
  tool.option("--ttl", "SECONDS", put.ttl,
              "Delete it then; inf for never. Default:\nit becomes evictable after ten minutes");
  tool.flag("--evictable", put.evictable, "Let the daemon drop it to make room");
  tool.option("--placement", "PLACE", put.placement, "pool (default), named, cuda or cuda:N");
  tool.option("--timeout", "SECONDS", put.timeout, "Wait this long for memory, or for features");
  return tool.run(argc, argv, [&] {
    std::erase_if(put.presets, [](const auto& preset) { return preset.second.empty(); });
    if (put.presets.empty()) {
      shmt::put_file(put, tool.socket());
    } else {
      shmt::compute_features(put, tool);
    }
  });
}
