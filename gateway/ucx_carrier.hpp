// --transport ucx: large objects go beside the link, in the clear, by whatever way UCX finds.
#pragma once

#include "gateway/link.hpp"

namespace shmt::gateway {

#ifdef SHMT_HAS_UCX
inline constexpr bool kHasUcx = true;
// Before any other thread starts.
MakeCarrier start_ucx(const std::string& interface);
#else
inline constexpr bool kHasUcx = false;
inline MakeCarrier start_ucx(const std::string&) { return nullptr; }
#endif

}  // namespace shmt::gateway
