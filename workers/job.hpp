// What a worker is sent, with the media's descriptor, and what it answers. Both ends come from one
// installation, so this is not part of the public protocol.
#pragma once

#include <string>
#include <variant>

#include "libshm/base/error.hpp"
#include "libshm/format/layout.hpp"

namespace shmt {

inline constexpr int kWorkerChannelFd = 3;

enum class JobCode : uint16_t { kObject = 1, kFile = 2 };

// Writes an object, as an ordinary client of the daemon at `socket`.
struct ObjectJob {
  static constexpr JobCode kCode = JobCode::kObject;

  std::string kind;
  std::string recipe;
  uint32_t cores = 1;
  std::string identity;          // what the file must still be
  std::string canonical_recipe;  // what the key stands for, which an upgraded worker may no longer compute
  std::string socket;
  std::string key;
  uint64_t ticket = 0;
  Placement placement = Placement::kPool;
  uint8_t device = 0;

  static void fields(auto& self, auto& codec) {
    codec(self.kind, self.recipe, self.cores, self.identity, self.canonical_recipe, self.socket, self.key,
          self.ticket, self.placement, self.device);
  }
};

// Writes a cache file to a second descriptor.
struct FileJob {
  static constexpr JobCode kCode = JobCode::kFile;

  std::string kind;
  std::string recipe;
  uint32_t cores = 1;
  std::string source_path;  // only to be stored in that file

  static void fields(auto& self, auto& codec) { codec(self.kind, self.recipe, self.cores, self.source_path); }
};

// The body of a frame with the code SHMT_OK. Any other code comes with a Reply.
struct JobResult {
  std::string meta;

  static void fields(auto& self, auto& codec) { codec(self.meta); }
};

using JobOutcome = std::variant<JobResult, Error>;

}  // namespace shmt
