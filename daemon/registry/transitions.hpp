// Every move between an entry's states. Debug builds assert that there is no other, and so does
// tests/spin/keys.pml, which reads this table.
#pragma once

#include <algorithm>
#include <array>

#include "libshm/format/layout.hpp"

namespace shmt {

struct Transition {
  State from, to;

  constexpr bool operator==(const Transition&) const = default;
};

inline constexpr auto kTransitions = std::to_array<Transition>({
    {State::kFree, State::kDraft},     // reserved
    {State::kDraft, State::kSealed},   // published
    {State::kDraft, State::kOpen},     // published, and it is a stream
    {State::kOpen, State::kSealed},    // its writer has ended the stream
    {State::kDraft, State::kAborted},  // given up, removed, refused by its key's rule, or its writer died
    {State::kOpen, State::kAborted},   // given up, removed, replaced, or its writer died
    {State::kDraft,
     State::kRetired},  // a grant was used or taken back, a private copy is whole, or a read failed
    {State::kSealed, State::kRetired},  // removed, taken, replaced, expired or evicted
    {State::kRetired, State::kFree},    // the last lease has gone
    {State::kAborted, State::kFree},    // likewise
});

constexpr bool is_transition(State from, State to) {
  return std::ranges::count(kTransitions, Transition{from, to}) > 0;
}

}  // namespace shmt
