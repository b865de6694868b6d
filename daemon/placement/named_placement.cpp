#include "daemon/placement/named_placement.hpp"

#include <filesystem>

#include <sys/sendfile.h>
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// False if the name leads to some other file, or to none.
bool link_public_name(const std::string& name) {
  const std::string kept = segment_path(SegmentNames::kept(name));
  std::error_code missing;
  return link(kept.c_str(), segment_path(name).c_str()) == 0 ||
         std::filesystem::equivalent(kept, segment_path(name), missing);
}

}  // namespace

uint64_t NamedPlacement::charge(std::span<const TensorSpec> tensors, const ObjectLayout&) const {
  uint64_t bytes = 0;
  for (const TensorSpec& tensor : tensors) {
    bytes += round_up(named_segment_bytes(tensor.nbytes()), static_cast<uint64_t>(getpagesize()));
  }
  return bytes;
}

bool NamedPlacement::occupy(const Allocation& allocation) {
  host_.claim_named(allocation.bytes);
  return true;
}

bool NamedPlacement::prepare(uint64_t id, const Executor::Done& done) {
  backing_.post(
      [&instance = instance_, id, tensors = registry_.record(registry_.entry(id)).specs()] {
        for (size_t i = 0; i < tensors.size(); ++i) {
          const std::string name = instance.names().kept_tensor(id, i);
          remove_segment(name);  // an earlier daemon may have died while making it
          commit_range(instance.create(name, Access::kWrite).get(), 0,
                       named_segment_bytes(tensors[i].nbytes()));
        }
      },
      done);
  return false;
}

DraftWriter NamedPlacement::writer(uint64_t id) {
  const std::vector<TensorSpec> tensors = registry_.record(registry_.entry(id)).specs();
  const auto copy = [names = instance_.names(), id, tensors,
                     starts = lay_out(tensors, Kind::kTensors).offsets](int source, uint64_t offset,
                                                                        uint64_t bytes) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const uint64_t begin = std::max(offset, starts[i]);
      const uint64_t end = std::min(offset + bytes, starts[i] + tensors[i].nbytes());
      if (begin >= end) continue;
      const UniqueFd segment = open_segment(names.kept_tensor(id, i), Access::kWrite);
      lseek(segment.get(), static_cast<off_t>(begin - starts[i]), SEEK_SET);
      for (auto at = static_cast<off_t>(begin - offset); offset + at < end;) {
        if (sendfile(segment.get(), source, &at, end - offset - at) <= 0)
          fail_errno("cannot copy tensor {}", quote(tensors[i].name));
      }
    }
  };
  return {copy};
}

void NamedPlacement::publish(uint64_t id) {
  for (size_t i = 0, count = tensor_count(id); i < count; ++i) {
    const std::string name = instance_.names().tensor(id, i);
    if (!link_public_name(name)) {
      fail(SHMT_UNAVAILABLE, "cannot give a segment the name {}: another program has interfered",
           quote(name));
    }
  }
}

void NamedPlacement::discard(uint64_t id) {
  // Freeing pages is slow, and must come before later work that counts on their memory.
  backing_.post(
      [&names = instance_.names(), id, count = tensor_count(id)] {
        for (size_t i = 0; i < count; ++i) {
          remove_segment(names.tensor(id, i));
          remove_segment(names.kept_tensor(id, i));
        }
      },
      nullptr);
}

void NamedPlacement::restore(const std::string& name) const {
  const auto id = number_after(name, instance_.names().tensors());
  if (!id) return;
  const State state = registry_.state(*id);
  if (state == State::kSealed || state == State::kRetired) link_public_name(name);
}

bool NamedPlacement::reconcile() const {
  const std::string prefix = instance_.names().tensors();
  const std::string suffix = SegmentNames::kept("");
  bool any = false;
  for (const std::string& name : instance_.list(prefix)) {
    if (registry_.state(number_after(name, prefix).value_or(0)) == State::kFree) {
      remove_segment(name);
    } else if (name.ends_with(suffix)) {
      any = true;
      restore(name.substr(0, name.size() - suffix.size()));
    }
  }
  return any;
}

}  // namespace shmt
