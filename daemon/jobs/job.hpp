// What a worker is sent, with the media's descriptor. It answers with a status and a Reply. Both ends come
// from one installation, so this is not part of the public protocol.
#pragma once

#include <string>

#include "libshm/format/layout.hpp"

namespace shmt {

inline constexpr int kWorkerChannelFd = 3;

struct Job {
  std::string kind;
  std::string recipe;
  std::string identity;  // what the file must still be; may be empty
  uint32_t cores = 1;

  // The object to write, as an ordinary client of the daemon at `socket`.
  std::string canonical_recipe;  // what the key stands for, which an upgraded worker may no longer compute
  std::string socket;
  std::string key;
  uint64_t ticket = 0;
  Placement placement = Placement::kPool;
  uint8_t device = 0;

  // Or, given a second descriptor, the cache file to write there. The answer's text is then the metadata.
  std::string source_path{};  // only to be stored in that file

  static void fields(auto& self, auto& codec) {
    codec(self.kind, self.recipe, self.identity, self.cores, self.canonical_recipe, self.socket, self.key,
          self.ticket, self.placement, self.device, self.source_path);
  }
};

}  // namespace shmt
