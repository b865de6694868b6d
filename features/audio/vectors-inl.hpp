// The float vector of the audio kernels, and its narrowing stores. Compiled once for each SIMD target.
#if defined(SHMT_AUDIO_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHMT_AUDIO_VECTORS_INL
#undef SHMT_AUDIO_VECTORS_INL
#else
#define SHMT_AUDIO_VECTORS_INL
#endif

#include <hwy/highway.h>
#include <shmtensor/shmtensor.h>

#include <cstring>
#include <type_traits>

#include "features/narrow.hpp"

HWY_BEFORE_NAMESPACE();
namespace shmt::audio::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
using V = hn::Vec<Floats>;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));

template <shmt_dtype Dtype>
using Element = std::conditional_t<Dtype == SHMT_FLOAT32, float, uint16_t>;

HWY_INLINE V splat(float value) { return hn::Set(Floats(), value); }

// Rounds to nearest even. Highway's own conversions truncate, except where x86 has an instruction. No lane
// may be NaN.
template <shmt_dtype Dtype>
HWY_INLINE void store(V values, Element<Dtype>* out) {
  if constexpr (Dtype == SHMT_FLOAT32) {
    hn::StoreU(values, Floats(), out);
  } else if constexpr (Dtype == SHMT_BFLOAT16) {
    const hn::RebindToUnsigned<Floats> words;
    const hn::Rebind<uint16_t, Floats> halves;
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::ShiftRight<16>(bits) & hn::Set(words, 1);
    const auto rounded = hn::ShiftRight<16>(bits + hn::Set(words, 0x7fff) + odd);
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(Ints(), rounded)), halves, out);
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const hn::Rebind<uint16_t, Floats> halves;
    hn::StoreU(hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), values)), halves, out);
#else
    float lanes[kLanes];
    hn::StoreU(values, Floats(), lanes);
    for (int i = 0; i < kLanes; ++i) out[i] = to_float16(lanes[i]);
#endif
  }
}

// Writes the first `count` lanes and nothing after them.
template <shmt_dtype Dtype>
HWY_INLINE void store_first(V values, int64_t count, Element<Dtype>* out) {
  if (HWY_LIKELY(count >= kLanes)) return store<Dtype>(values, out);
  Element<Dtype> lanes[kLanes];
  store<Dtype>(values, lanes);
  if (count > 0) std::memcpy(out, lanes, count * sizeof(*out));
}

}  // namespace shmt::audio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
