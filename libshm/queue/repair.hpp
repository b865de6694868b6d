// What a queue's members do for those who have died. The lock on a lease table says who has.
#pragma once

#include "libshm/client/object.hpp"
#include "libshm/queue/blocks.hpp"

namespace shmt {

// Frees the lingering messages that nobody reads any more.
void free_unread(const Held& queue, const QueueView& view, const QueueBlocks& blocks);
// Takes the dead members' next steps as `me`, and then does that.
void repair_queue(const Held& queue, const QueueView& view, const QueueBlocks& blocks, uint16_t me);

}  // namespace shmt
