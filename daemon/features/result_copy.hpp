// From a worker's buffer into a draft.
#pragma once

#include "daemon/placement/placement.hpp"
#include "features/layout/finished_result.hpp"

namespace shmt {

// It blocks. A large result in the pool is written by up to `cores` threads.
void fill_draft(const DraftWriter& draft, const FinishedResult& result, int buffer, unsigned cores);

}  // namespace shmt
