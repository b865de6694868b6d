// What a worker is sent, with the media's descriptor, and what it answers. Both ends come from one
// installation, so this is not part of the public protocol.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "features/recipe/source_identity.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/layout.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {

inline constexpr int kWorkerChannelFd = 3;

// A worker keeps the scans of this many probes, for the requests that follow them.
inline constexpr size_t kKeptScans = 4;

enum class JobCode : uint16_t { kFile = 2, kObject = 3, kVersions = 4 };

// Writes the tensors that a FinishedResult is made of, as lay_out() places them, to the start of a second
// descriptor: a buffer in memory.
struct ObjectJob {
  static constexpr JobCode kCode = JobCode::kObject;
  std::string kind;
  std::string recipe;
  uint32_t cores = 1;
  SourceIdentity identity;       // what the file must still be
  std::string canonical_recipe;  // what the key stands for, which an upgraded worker may no longer compute
  uint64_t capacity = 0;         // a larger result could never be stored
  std::string capacity_flag;
  uint64_t kept_bytes = 0;  // a buffer that held a larger result is not reused

  static void fields(auto& self, auto& codec) {
    codec(self.kind, self.recipe, self.cores, self.identity.name, self.identity.status, self.canonical_recipe,
          self.capacity, self.capacity_flag, self.kept_bytes);
  }
};

// Writes a cache file to a second descriptor.
struct FileJob {
  static constexpr JobCode kCode = JobCode::kFile;

  std::string kind;
  std::string recipe;
  uint32_t cores = 1;
  std::string source_path;  // only to be stored in that file
  std::string record;       // what the caller knows of the file's record, as JSON; empty for no record
  // If the result is about to have these tensors, the job ends early, and has neither a file nor metadata.
  std::vector<TensorSpec> stop_at;

  static void fields(auto& self, auto& codec) {
    codec(self.kind, self.recipe, self.cores, self.source_path, self.record, self.stop_at);
  }
};

// Has no descriptors, and only the decoders in its result.
struct VersionsJob {
  static constexpr JobCode kCode = JobCode::kVersions;

  static void fields(auto&, auto&) {}
};

// The body of a frame with the code SHMT_OK. Any other code comes with a Reply.
struct JobResult {
  std::string meta;
  // Of an ObjectJob.
  std::vector<TensorSpec> tensors;
  std::string decoders;  // their versions
  uint64_t cpu_ns = 0;
  bool source_was_as_identified = false;

  static void fields(auto& self, auto& codec) {
    codec(self.meta, self.tensors, self.decoders, self.cpu_ns, self.source_was_as_identified);
  }
};

using JobOutcome = std::variant<JobResult, Error>;

}  // namespace shmt
