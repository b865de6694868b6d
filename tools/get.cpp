// shm-get: writes an object to a file, or draws it.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <shmtensor/client.hpp>

#include "files/atomic_file.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/common/file_format.hpp"
#include "tools/common/meta_line.hpp"
#include "tools/common/picture.hpp"
#include "tools/common/tool.hpp"

namespace shmt {
namespace {

namespace fs = std::filesystem;

struct Get {
  std::string key, file, tensor, format, png;
  std::string node;
  double timeout = 0;
  bool meta = false;
};

TensorFile contents(const shmtensor::Object& object, const std::string& only) {
  TensorFile file;
  for (size_t i = 0; i < (only.empty() ? object.size() : 1); ++i) {
    const shmtensor::Tensor tensor = only.empty() ? object.tensor(i) : object[only];
    const char* data = nullptr;
    if (tensor.on_device()) {
      std::string& copy = file.converted.emplace_back(tensor.nbytes(), '\0');
      tensor.copy_to(copy.data(), copy.size());
      data = copy.data();
    } else {
      data = tensor.view<char>().data();
    }
    file.tensors.push_back(
        {{std::string(tensor.name()), tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}},
         {data, tensor.nbytes()}});
  }
  return file;
}

// The file that `path` leads to, unless that can only be written into: a pipe, a device, a descriptor of the
// caller's, or a file in a folder that may not be changed.
std::optional<fs::path> replaceable_file(const std::string& path) {
  constexpr int kMaxLinks = 40;
  fs::path file = fs::absolute(path);
  for (int links = 0; fs::is_symlink(file); ++links) {
    const fs::path folder = fs::canonical(file.parent_path());
    if (links == kMaxLinks || folder.native().starts_with("/proc/")) return std::nullopt;
    file = folder / fs::read_symlink(file);
  }
  const bool may_replace =
      !fs::exists(file) || (fs::is_regular_file(file) && access(file.c_str(), W_OK) == 0);
  return may_replace && access(file.parent_path().c_str(), W_OK) == 0 ? std::optional(file) : std::nullopt;
}

void replace_file(const fs::path& path, const std::string& header, const std::vector<FileTensor>& tensors) {
  AtomicFile file(path);
  if (struct stat old{}; stat(path.c_str(), &old) == 0) {
    std::ignore = fchown(file.fd(), old.st_uid, old.st_gid);  // as far as this user may
    fchmod(file.fd(), old.st_mode & ACCESSPERMS);
  }
  file.append(header);
  for (const FileTensor& tensor : tensors) file.append(tensor.bytes);
  file.commit();
}

void write_file(const std::string& path, const std::string& header, const std::vector<FileTensor>& tensors) {
  const bool to_stdout = path.empty() || path == "-";
  if (to_stdout && isatty(STDOUT_FILENO) != 0)
    throw UsageError("give a file to write, or redirect the output");
  if (const auto target = to_stdout ? std::nullopt : replaceable_file(path))
    return replace_file(*target, header, tensors);
  std::ofstream file;
  if (!to_stdout) file.open(path, std::ios::binary);
  std::ostream& out = to_stdout ? std::cout : file;
  out << header;
  for (const FileTensor& tensor : tensors) out << tensor.bytes;
  if (!out.flush()) fail_errno("cannot write {}", to_stdout ? "to standard output" : quote(path));
}

void write_picture(const std::string& path, const std::vector<FileTensor>& tensors) {
  const auto drawable = std::ranges::find_if(tensors, can_draw, &FileTensor::spec);
  if (drawable == tensors.end()) {
    fail(SHMT_INVALID_ARGUMENT, "--png draws floats [mels, frames] or uint8 frames, and found neither");
  }
  write_file(path, encode_png(draw(*drawable)), {});
}

void write_tensors(const Get& get, std::vector<FileTensor> tensors, std::string_view meta) {
  const FileFormat format = file_format(get.format, get.file);
  if (format == FileFormat::kSafetensors) {
    order_for_alignment(tensors);
    return write_file(get.file, safetensors_header(tensors, meta), tensors);
  }
  if (tensors.empty()) throw UsageError("the object has only metadata: print it with --meta");
  if (tensors.size() > 1) {
    std::string names;
    for (const FileTensor& tensor : tensors) names += (names.empty() ? "" : ", ") + quote(tensor.spec.name);
    throw UsageError(
        text("the object has the tensors {}: choose one with --tensor, or write .safetensors", names));
  }
  write_file(get.file, format == FileFormat::kNpy ? npy_header(tensors[0].spec) : "", tensors);
}

void run(const Get& get, const std::string& socket) {
  if (get.key.empty()) throw UsageError("give a key");
  const shmtensor::Client client(socket);
  const shmtensor::Object object =
      get.node.empty() ? client.get(get.key, get.timeout) : client.get_from(get.node, get.key, get.timeout);
  if (get.meta) std::cout << meta_line(object.meta(), true) << '\n';
  if (get.meta && get.file.empty() && get.png.empty()) return;
  const TensorFile file = contents(object, get.tensor);
  if (!get.png.empty()) write_picture(get.png, file.tensors);
  if (!get.file.empty() || get.png.empty()) write_tensors(get, file.tensors, object.meta());
}

}  // namespace
}  // namespace shmt

int main(int argc, char** argv) {
  shmt::Get get;
  shmt::Tool tool("shm-get", "Writes an object to a .npy, .safetensors or raw file, or draws it.",
                  "Examples:\n  shm-get req/42 hidden.safetensors\n"
                  "  shm-get \"$(shm-put --video frame-cache clip.mp4)\" --png frames.png");
  tool.option("key", "", get.key, "The object");
  tool.option("file", "", get.file, "Default: standard output");
  tool.option("--tensor", "NAME", get.tensor, "Only this tensor");
  tool.option("--format", "FORMAT", get.format,
              "npy, safetensors or raw; default: by the\nextension, else raw");
  tool.option("--png", "FILE", get.png, "Draw a spectrogram or a contact sheet");
  tool.flag("--meta", get.meta, "Print the metadata");
  tool.option("--timeout", "SECONDS", get.timeout, "Wait this long for the object");
  tool.option("--node", "HOST:PORT", get.node, "Read it from that node, through shm-gateway");
  return tool.run(argc, argv, [&] { shmt::run(get, tool.socket()); });
}
