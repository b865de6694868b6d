// How a daemon knows that the process which put an object still lives, whatever has become of its clients.
#pragma once

#include "libshm/format/names.hpp"

namespace shmt {

// This process's number in that instance. From the first call on it is locked there, until the process ends
// or runs another program. The child of a fork has a number of its own.
uint64_t writer_number(const SegmentNames& names);

}  // namespace shmt
