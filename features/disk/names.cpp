#include "features/disk/names.hpp"

#include <libdeflate.h>

#include <fstream>

#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt::disk {
namespace {

constexpr size_t kHashDigits = 56;
constexpr std::string_view kResultSuffix = ".safetensors";
constexpr std::string_view kMemoSuffix = ".source";
constexpr std::string_view kMarkSuffix = ".gone";

std::string checked_name(std::string_view hash, std::string_view suffix) {
  const std::string_view digits = hash.substr(0, kHashDigits);
  return text("{}{}{}", digits, crc32_text(text("shmtensor{}", digits)), suffix);
}

// If the kernel gives no boot id, a random one makes memos last only as long as this process.
const std::string& this_boot() {
  static const auto* const boot = [] {  // never freed: a thread may use it while the process exits
    auto* id = new std::string(std::to_string(random_u64()));
    std::ifstream("/proc/sys/kernel/random/boot_id") >> *id;
    return id;
  }();
  return *boot;
}

}  // namespace

std::string result_name(std::string_view content, std::string_view canonical_recipe,
                        std::string_view decoders) {
  return checked_name(sha256(text("{}\n{}\n{}", content, canonical_recipe, decoders)), kResultSuffix);
}

// A source's hash never starts like this.
std::string client_result_name(std::string_view key) {
  return checked_name(sha256(text("key\n{}", key)), kResultSuffix);
}

std::string memo_name(const SourceIdentity& identity) {
  return checked_name(sha256(text("{}\n{}", this_boot(), identity.name)), kMemoSuffix);
}

bool is_own_name(std::string_view name) {
  return is_result_name(name) || name == checked_name(name, kMemoSuffix);
}

bool is_result_name(std::string_view name) {
  return name.ends_with(kResultSuffix) && name == checked_name(name, kResultSuffix);
}

std::string mark_name(std::string_view name) { return checked_name(name, kMarkSuffix); }

std::string shard_name(unsigned number) { return text("{:02x}", number); }

std::string path_in(std::string_view folder, std::string_view name) {
  return text("{}/{}/{}", folder, shard_of(name), name);
}

std::string crc32_text(std::string_view bytes) {
  return text("{:08x}", libdeflate_crc32(0, bytes.data(), bytes.size()));
}

}  // namespace shmt::disk
