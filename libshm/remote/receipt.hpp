// How a take between nodes loses nothing and gives nothing twice, whatever fails. tests/spin/remote_take.pml
// checks it.
//
// 1. The taker copies the object into a draft, whose key names the original.
// 2. The other node claims the original for the taker's node. Until step 4, any take from there finds it.
// 3. The taker publishes its draft, which is the moment of delivery. That aborts the drafts of other
//    takers on its node, and leaves a receipt under the key, which keeps later ones out.
// 4. Its gateway confirms the receipt to the other node, which ends the original. Then it removes the
//    receipt.
#pragma once

#include <string>
#include <string_view>

#include "libshm/wire/gateway_messages.hpp"

namespace shmt::gateway {

std::string receipt_key(const Original& original);

struct Receipt {
  std::string node;
  Original original;

  std::string to_note() const;
  // Throws InvalidArgument.
  static Receipt from_note(std::string_view note);
};

}  // namespace shmt::gateway
