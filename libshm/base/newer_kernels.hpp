// Numbers from Linux's interface that the headers of an older system lack. The calls may fail there.
#pragma once

namespace shmt {

inline constexpr int kPopulateRead = 22;   // for madvise, from Linux 5.14
inline constexpr int kPopulateWrite = 23;  // likewise
inline constexpr int kCollapse = 25;       // for madvise, from 6.1
inline constexpr long kPidfdOpen = 434;    // a system call, from 5.3

}  // namespace shmt
