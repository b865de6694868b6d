// Lets go of objects once the device has finished with them, on threads of the library's, so that a release
// stops no program that overlaps its work.
#pragma once

#include <memory>
#include <set>
#include <vector>

namespace shmt::cuda {

// Holds `kept` until the work that the streams have now is done. A null stream stands for the whole device.
// The streams are not used after this returns.
void release_after(const std::set<void*>& streams, int ordinal,
                   std::vector<std::shared_ptr<const void>> kept);

bool has_late_releases();
// For those that there are now, and for some seconds at most. Throws Interrupted.
void await_late_releases();

}  // namespace shmt::cuda
