// The grants that a session has been given: memory for its next puts. Thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "libshm/format/registry_view.hpp"

namespace shmt {

class HeldGrants {
 public:
  struct Grant {
    uint64_t id;
    uint64_t bytes;
    bool for_stayers;  // small objects that stay lie apart from others
  };
  struct Choice {
    std::optional<Grant> grant;  // it must be leased, and then checked with is_usable()
    uint64_t next_bytes = 0;     // to ask for with this put
  };

  explicit HeldGrants(const RegistryView& registry) : registry_(registry) {}

  Choice choose(uint64_t bytes, bool for_stayers);
  bool is_usable(uint64_t id) const {
    return registry_.state(id) == State::kDraft && registry_.entry(id).rows == 1;
  }
  // Does nothing for the id 0.
  void add(const Grant& grant);

 private:
  const RegistryView& registry_;
  // All under process_mutex().
  std::vector<Grant> grants_;
  uint64_t fork_depth_ = 0;
  uint64_t puts_ = 0;
};

}  // namespace shmt
