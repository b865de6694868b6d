#include "features/disk/result_file.hpp"

#include <libdeflate.h>
#include <sys/mman.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "files/tensor_file.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"
#include "libshm/format/record.hpp"
#include "libshm/format/segment.hpp"

namespace shmt::disk {
namespace {

constexpr std::string_view kFormatVersion = "1";
constexpr uint64_t kMaxHeaderBytes = 4 * kMiB;
// A piece of this size stays in a core's cache between being copied and being checksummed.
constexpr uint64_t kPieceBytes = 256 * kKiB;
// A quote inside a JSON string is escaped, so no metadata can look like this.
constexpr std::string_view kBeforeCrc = R"("crc32":")";
constexpr std::string_view kBlankCrc = "00000000";

size_t crc_position(std::string_view header) {
  const size_t key = header.find(kBeforeCrc);
  if (key == std::string_view::npos) throw Damaged("it has no checksum");
  return key + kBeforeCrc.size();
}

void read_exactly(int file, std::span<std::byte> buffer, uint64_t offset) {
  if (read_at(file, buffer, offset) != buffer.size()) throw Damaged("it is cut short");
}

std::vector<std::string> parse_order(const std::string& order) {
  return parse_json(order, {.subject = "its order", .max_depth = 1, .max_values = 1 + kMaxTensors});
}

}  // namespace

uint64_t write_result(int file, const std::string& name, const std::string& result_meta,
                      const FinishedResult& result, int buffer, const std::string& nesting) {
  const HandedBuffer handed(result, buffer);
  std::vector<FileTensor> tensors;
  nlohmann::json order = nlohmann::json::array();
  for (const TensorSpec& spec : result.tensors()) {
    tensors.push_back({spec, {}});
    order.push_back(spec.name);
  }
  order_for_alignment(tensors);
  nlohmann::json meta{{"shmtensor_format", kFormatVersion},
                      {"name", name},
                      {"meta", result_meta},
                      {"order", order},
                      {"crc32", kBlankCrc}};
  if (!nesting.empty()) meta["nesting"] = nesting;
  std::string header = safetensors_header(tensors, meta.dump());
  uint32_t crc = libdeflate_crc32(0, header.data(), header.size());
  uint64_t end = header.size();
  std::string bytes;
  for (const FileTensor& tensor : tensors) {
    const auto index = std::ranges::find(result.tensors(), tensor.spec) - result.tensors().begin();
    for (const FinishedResult::Piece& piece : result.pieces_of(index, kPieceBytes)) {
      bytes.resize(piece.bytes);
      result.write(piece, handed.tensors(), reinterpret_cast<std::byte*>(bytes.data()));
      crc = libdeflate_crc32(crc, bytes.data(), bytes.size());
      write_at(file, bytes, end);
      end += bytes.size();
    }
  }
  write_at(file, header.replace(crc_position(header), kBlankCrc.size(), text("{:08x}", crc)), 0);
  return end;
}

ResultFile::ResultFile(int file, const std::string& name) : file_(file) {
  const struct stat status = file_status(file_);
  if (!S_ISREG(status.st_mode)) throw Damaged("it is not a regular file");
  try {
    read_header(name, static_cast<uint64_t>(status.st_size));
  } catch (const Error& error) {
    if (error.status() != SHMT_INVALID_ARGUMENT) throw;
    throw Damaged(error.what());
  } catch (const nlohmann::json::exception&) {
    throw Damaged("its header is damaged");
  }
}

void ResultFile::read_header(const std::string& name, uint64_t file_bytes) {
  const uint64_t json_bytes = read_word(file_, 0);
  if (json_bytes > kMaxHeaderBytes) throw Damaged("its header is damaged");
  std::string header(sizeof json_bytes + json_bytes, '\0');
  read_exactly(file_, std::as_writable_bytes(std::span(header)), 0);
  const SafetensorsHeader parsed =
      read_safetensors_header(std::string_view(header).substr(sizeof json_bytes), file_bytes - header.size());
  auto fields = parsed.meta.value_or(std::map<std::string, std::string>());
  if (const std::string& version = fields["shmtensor_format"]; !version.empty() && version != kFormatVersion)
    fail(SHMT_UNSUPPORTED, "it has format {}, and this release reads {}", quote(version), kFormatVersion);
  if (fields["name"] != name) throw Damaged("it holds another result than its name says");

  description_.meta = checked_meta(fields["meta"]);
  description_.nesting = checked_nesting(fields["nesting"]);
  for (const auto& wanted : parse_order(fields["order"])) {
    const auto found =
        std::ranges::find(parsed.tensors, wanted, [](const auto& each) { return each.spec.name; });
    if (found == parsed.tensors.end()) throw Damaged("it lacks a tensor");
    description_.tensors.push_back(found->spec);
    extents_.push_back({header.size() + found->offset, found->spec.nbytes()});
  }
  const ObjectLayout layout = lay_out(description_.tensors, Kind::kTensors);
  for (size_t i = 0; i < extents_.size(); ++i) extents_[i].in_object = layout.offsets[i];
  std::ranges::sort(extents_);
  uint64_t end = header.size();
  for (const Extent& extent : extents_) {
    if (extent.in_file != end) throw Damaged("its tensors do not follow one another");
    end += extent.bytes;
  }
  if (end != file_bytes) throw Damaged("it goes on after its last tensor");

  stored_crc_ = fields["crc32"];
  header.replace(crc_position(header), kBlankCrc.size(), kBlankCrc);
  header_crc_ = libdeflate_crc32(0, header.data(), header.size());
}

void ResultFile::read(const Sink& sink) const {
  const UniqueFd piece(memfd_create("shmtensor-piece", MFD_CLOEXEC));
  if (!piece) fail_errno("cannot make a buffer");
  commit_range(piece.get(), 0, kPieceBytes);
  const Mapping memory(piece.get(), Access::kWrite, 0, kPieceBytes);
  uint32_t crc = header_crc_;
  for (const Extent& extent : extents_) {
    for (uint64_t done = 0; done < extent.bytes; done += kPieceBytes) {
      const uint64_t bytes = std::min(kPieceBytes, extent.bytes - done);
      read_exactly(file_, {memory.data(), bytes}, extent.in_file + done);
      crc = libdeflate_crc32(crc, memory.data(), bytes);
      sink(piece.get(), extent.in_object + done, bytes);
    }
  }
  if (text("{:08x}", crc) != stored_crc_) throw Damaged("its checksum does not match");
}

}  // namespace shmt::disk
